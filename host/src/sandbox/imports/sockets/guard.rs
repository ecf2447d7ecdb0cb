//! Decides which names an instance may resolve, and which addresses it may connect to.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use parking_lot::Mutex;
use url::Host;
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::sockets::SocketAddrUse;

use crate::audit::CallAudit;
use crate::config::Policy;
use crate::permissions::{Endpoint, TcpEndpoint, parse_host_name};
use crate::sandbox::GuestCallContext;
use crate::sandbox::denial::{Denial, PlaceholderLocation};
use crate::sandbox::recorder::GuestOutputRecorder;

const MAX_RESOLVED_ADDRESS_COUNT: usize = 256;

/// Clones share one state, because sockets and streams have no access to the store.
#[derive(Clone)]
pub struct SocketGuard {
    state: Arc<Mutex<SocketGuardState>>,
    recorder: GuestOutputRecorder,
}

#[derive(Default)]
struct SocketGuardState {
    /// `None` until the first call.
    policy: Option<Arc<Policy>>,
    audit: Option<CallAudit>,
    /// What granted names have resolved to, oldest first. Two lookups of one name can give different addresses.
    resolved_addresses: VecDeque<(Host, IpAddr)>,
    /// The name of each WASI 0.2 lookup, by its index in the resource table.
    lookup_hosts: HashMap<u32, Host>,
}

impl SocketGuard {
    /// Creates a guard, and makes the sockets of `wasi` subject to it.
    pub fn attach(wasi: &mut WasiCtxBuilder, recorder: GuestOutputRecorder) -> Self {
        let guard = Self { state: Arc::default(), recorder };
        let checker = guard.clone();
        wasi.allow_tcp(true).allow_udp(false).allow_ip_name_lookup(true);
        wasi.socket_addr_check(move |address, purpose| Box::pin(checker.clone().check_address(address, purpose)));
        guard
    }

    pub fn begin_call(&self, context: &GuestCallContext) {
        let has_tcp_grant = context.policy.permissions.tcp_endpoints().next().is_some();
        let state = &mut *self.state.lock();
        (state.policy, state.audit) = (Some(context.policy.clone()), context.audit.clone().filter(|_| has_tcp_grant));
    }

    /// Returns the host to resolve for `name`, or `None` if that is denied. A DNS query for any other name than a
    /// granted one would carry data to whoever serves that name.
    pub(super) fn check_lookup(&self, name: &str) -> Option<Host> {
        let (policy, host) = (self.state.lock().policy.clone()?, parse_host_name(name)?);
        let mut endpoints = policy.permissions.tcp_endpoints();
        if !matches!(host, Host::Domain(_)) || endpoints.any(|endpoint| endpoint.host == host) {
            return Some(host);
        }
        let is_loopback = |host: &Host| Endpoint { host: host.clone(), port: 0 }.is_loopback();
        let loopback = policy.permissions.tcp_endpoints().find(|it| is_loopback(&host) && is_loopback(&it.host));
        if loopback.is_none() {
            let port = find_configured_port(&policy, name).map_or("PORT".into(), |port| port.to_string());
            self.recorder.record_denial(Denial::Tcp(format!("{host}:{port}")));
        }
        loopback.map(|endpoint| endpoint.host.clone())
    }

    pub(super) fn record_resolved_address(&self, host: &Host, address: IpAddr) {
        let (addresses, entry) = (&mut self.state.lock().resolved_addresses, (host.clone(), address));
        if matches!(host, Host::Domain(_)) {
            addresses.retain(|earlier| *earlier != entry);
            addresses.push_back(entry);
            addresses.drain(..addresses.len().saturating_sub(MAX_RESOLVED_ADDRESS_COUNT));
        }
    }

    pub(super) fn set_lookup_host(&self, resource_index: u32, host: Host) {
        self.state.lock().lookup_hosts.insert(resource_index, host);
    }

    pub(super) fn get_lookup_host(&self, resource_index: u32) -> Option<Host> {
        self.state.lock().lookup_hosts.get(&resource_index).cloned()
    }

    /// Returns the grant that covers `address`, or else the narrowest one that would.
    pub(super) fn find_endpoint(&self, address: SocketAddr) -> Result<TcpEndpoint, TcpEndpoint> {
        let state = self.state.lock();
        let literal = TcpEndpoint::from(address);
        let resolved = state.resolved_addresses.iter().rev().filter(|(_, resolved)| *resolved == address.ip());
        let mut named = resolved.map(|(host, _)| TcpEndpoint { host: host.clone(), port: address.port() });
        let is_granted = |endpoint: &TcpEndpoint| {
            state.policy.iter().flat_map(|policy| policy.permissions.tcp_endpoints()).any(|granted| granted == endpoint)
        };
        named.clone().chain([literal.clone()]).find(is_granted).ok_or_else(|| named.next().unwrap_or(literal))
    }

    /// Reports that the guest sends `bytes` to `endpoint`.
    pub(super) fn record_write(&self, endpoint: &TcpEndpoint, bytes: &[u8]) {
        let state = self.state.lock();
        state.audit.iter().for_each(|audit| audit.record_contacted_host(&format!("tcp {endpoint}")));
        for name in state.policy.iter().flat_map(|policy| policy.find_placeholders(bytes)) {
            self.recorder.record_denial(Denial::Placeholder(name.into(), PlaceholderLocation::Tcp));
        }
    }

    async fn check_address(self, address: SocketAddr, purpose: SocketAddrUse) -> bool {
        match purpose {
            SocketAddrUse::TcpConnect => self.check_connection(address).await,
            // Connecting binds the socket to an address and port that the system chooses.
            SocketAddrUse::TcpBind if address.ip().is_unspecified() && address.port() == 0 => true,
            _ => {
                self.recorder.record_denial(Denial::Socket);
                false
            }
        }
    }

    async fn check_connection(&self, address: SocketAddr) -> bool {
        let Some(policy) = self.state.lock().policy.clone() else { return false };
        // A guest may connect to an address of a granted name without having resolved that name.
        for TcpEndpoint { host, .. } in policy.permissions.tcp_endpoints().filter(|it| it.port == address.port()) {
            if let (Host::Domain(name), Err(_)) = (host, self.find_endpoint(address)) {
                let addresses = tokio::net::lookup_host((name.as_str(), 0)).await.into_iter().flatten();
                addresses.for_each(|resolved| self.record_resolved_address(host, resolved.ip().to_canonical()));
            }
        }
        let endpoint = match self.find_endpoint(address) {
            Ok(endpoint) => endpoint,
            Err(endpoint) => {
                self.recorder.record_denial(Denial::Tcp(endpoint.to_string()));
                return false;
            }
        };
        self.record_write(&endpoint, &[]);
        // A login over TLS or with SCRAM does not show the placeholder.
        let target = Endpoint { host: endpoint.host, port: endpoint.port };
        for (name, ..) in policy.permissions.secrets().filter(|(_, host, _)| host.matches(&target)) {
            self.recorder.record_denial(Denial::Placeholder(name.into(), PlaceholderLocation::Tcp));
        }
        true
    }
}

/// A lookup has no port, but the arguments or variables usually have `name:port`, as in a connection URL.
fn find_configured_port(policy: &Policy, name: &str) -> Option<u16> {
    let variables = policy.list_environment().map(|(_, value)| value);
    let prefix = format!("{name}:");
    let mut suffixes = (policy.settings.args.iter().map(String::as_str).chain(variables))
        .flat_map(|text| text.split(['/', '@', ',', '=', ' ', '?']))
        .filter_map(|word| word.strip_prefix(&prefix));
    suffixes.find_map(|port| port.parse().ok())
}
