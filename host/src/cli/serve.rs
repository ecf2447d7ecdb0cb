//! `toolpen serve`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;

use super::{setup, terminal};
use crate::config::{Config, HttpSettings};
use crate::home::Home;
use crate::protocol::{RequestStateCipher, Server, ToolListingMode};
use crate::text::quote_shell_words;
use crate::transport::http::{self, BearerTokenSource, HttpListener};
use crate::transport::stdio;

/// Serve the plugins to an MCP client
///
/// The client starts this command and communicates over stdin and stdout, or with --http connects to it. Changes to the
/// plugin directory and to toolpen.toml take effect without a restart.
#[derive(Args)]
pub struct ServeCommand {
    /// Open a directory to the plugins that have a file grant; may be repeated
    #[arg(long = "folder", value_name = "DIR")]
    directories: Vec<PathBuf>,
    /// Serve at http://ADDR/mcp, where ADDR is HOST:PORT, or a port on 127.0.0.1
    #[arg(long = "http", value_name = "ADDR")]
    http_address: Option<String>,
    /// Require no token from HTTP clients; on loopback only
    #[arg(long, requires = "http_address")]
    no_auth: bool,
    /// Which tools to list
    #[arg(long = "tools", value_enum, default_value_t, value_name = "WHICH")]
    tool_mode: ToolListingMode,
    /// The log level on stderr; info and debug add one line of JSON per call
    #[arg(long = "log", value_enum, default_value = "warn", env = "TOOLPEN_LOG", value_name = "LEVEL")]
    log_level: LogLevelOption,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogLevelOption {
    Error,
    Warn,
    Info,
    Debug,
}

impl ServeCommand {
    pub fn run(self, home: Home) -> Result<()> {
        crate::descriptors::reserve_descriptor_table();
        let _log_guard = crate::log::init_logging(match self.log_level {
            LogLevelOption::Error => LevelFilter::ERROR,
            LogLevelOption::Warn => LevelFilter::WARN,
            LogLevelOption::Info => LevelFilter::INFO,
            LogLevelOption::Debug => LevelFilter::DEBUG,
        });
        let (config, runtime) = (setup::load_settings(&home)?, setup::get_tokio_runtime()?);
        if let Some(address) = &self.http_address {
            return runtime.block_on(self.serve_http(&home, config, address));
        }
        let server = self.start_server(&home, config, RequestStateCipher::default())?;
        let _runtime_guard = runtime.enter();
        if terminal::is_interactive() {
            terminal::print_diagnostic(
                "toolpen is waiting for MCP on stdin. An MCP client starts it this way; Ctrl-D ends it.",
            );
        }
        let result = stdio::serve_stdio(&server);
        runtime.block_on(server.services.sandbox.pool.stop_servers());
        result
    }

    fn start_server(&self, home: &Home, config: Arc<Config>, cipher: RequestStateCipher) -> Result<Arc<Server>> {
        let services = setup::start_call_services(home, config, setup::make_paths_absolute(&self.directories)?, true)?;
        Ok(Arc::new(Server { services, tool_mode: self.tool_mode, cipher }))
    }

    async fn serve_http(&self, home: &Home, config: Arc<Config>, address: &str) -> Result<()> {
        let settings = config.http.clone();
        ensure!(
            !self.no_auth || settings.oauth.is_none(),
            "--no-auth contradicts [http.oauth] in the settings; remove one"
        );
        let listener = HttpListener::bind(address, self.no_auth)?;
        let token_source =
            (!self.no_auth).then(|| BearerTokenSource::open(home, settings.token.as_ref())).transpose()?;
        let cipher = match &settings.sealing_key {
            Some(key) => RequestStateCipher::from_secret(&http::expand_secret_setting(home, "sealing-key", key)?),
            None => RequestStateCipher::default(),
        };
        let auth_help = format_auth_help(&settings, token_source.as_ref());
        let startup_message = format!("toolpen is listening at {}\n{auth_help}", listener.url());
        let server = self.start_server(home, config, cipher)?;
        let print_startup_message = || terminal::print_diagnostic(startup_message);
        let result = http::serve_http(server.clone(), settings, listener, token_source, print_startup_message).await;
        server.services.sandbox.pool.stop_servers().await;
        result
    }
}

/// The text has the token's location and not its value, since stderr is often logged.
fn format_auth_help(settings: &HttpSettings, token_source: Option<&BearerTokenSource>) -> String {
    match (&settings.oauth, token_source) {
        (Some(oauth), _) => format!("Clients sign in at {}", oauth.issuer.written),
        (_, None) => "It requires no token, so every program on this machine can call the plugins.".into(),
        (_, Some(BearerTokenSource::Setting { .. })) => {
            "Clients send `Authorization: Bearer TOKEN`, with the token in `http.token`.".into()
        }
        (_, Some(BearerTokenSource::GeneratedFile(path))) => {
            let command = quote_shell_words(["cat", &path.to_string_lossy()]);
            format!(
                "Clients send its token in a header, which in a shell is:\n  \"Authorization: Bearer $({command})\""
            )
        }
    }
}
