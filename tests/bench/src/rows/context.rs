//! The binaries, peers and workload sizes that one row runs with.

use anyhow::Result;

use crate::echo_client::EchoClient;
use crate::home::{TemporaryHome, ToolpenBinary};
use crate::sampling::WorkloadScale;
use crate::server::{ServerCommand, ServerKind};

pub struct BenchmarkContext {
    pub scale: &'static WorkloadScale,
    pub round_count: usize,
    pub toolpen: ToolpenBinary,
    /// Set if `--baseline` is given and the row uses it.
    pub baseline: Option<ToolpenBinary>,
    /// The row's peers that `--against` selects.
    pub peers: Vec<ServerCommand>,
}

impl BenchmarkContext {
    /// The round count for workloads in which one call takes seconds.
    pub fn get_slow_workload_round_count(&self) -> usize {
        self.round_count.div_ceil(3)
    }

    /// Returns the measured binary, then the baseline.
    pub fn list_binaries(&self) -> impl Iterator<Item = &ToolpenBinary> {
        std::iter::once(&self.toolpen).chain(&self.baseline)
    }

    /// Creates one home for each of [`Self::list_binaries`].
    pub fn create_homes(&self, plugin_name: &str, settings: &str) -> Result<Vec<TemporaryHome>> {
        self.list_binaries().map(|binary| binary.create_home(&[plugin_name], settings)).collect()
    }

    /// Returns a server for each of `homes`, then all peers.
    pub fn list_servers(&self, homes: &[TemporaryHome]) -> Vec<ServerCommand> {
        homes.iter().map(TemporaryHome::build_serve_command).chain(self.peers.iter().cloned()).collect()
    }

    /// Returns a server for each of `homes`, then the peers of `peer_kind`.
    pub fn list_servers_with_peer(&self, homes: &[TemporaryHome], peer_kind: ServerKind) -> Vec<ServerCommand> {
        let peers = self.peers.iter().filter(|peer| peer.kind == peer_kind).cloned();
        homes.iter().map(TemporaryHome::build_serve_command).chain(peers).collect()
    }

    pub fn connect_echo_client(&self, server: &ServerCommand) -> Result<EchoClient> {
        EchoClient::connect(server, self.scale.sample_duration)
    }
}
