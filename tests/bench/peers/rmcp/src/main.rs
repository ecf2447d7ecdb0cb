//! An echo server on rmcp: `rmcp-echo` on stdio, `rmcp-echo sessions|stateless ADDRESS` on Streamable HTTP.

use std::error::Error;

use axum::serve::ListenerExt;
use rmcp::handler::server::{tool::ToolRouter, wrapper::Parameters};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, ServiceExt, schemars, tool, tool_handler, tool_router};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct EchoArguments {
    text: String,
}

#[derive(Clone)]
struct EchoServer {
    tools: ToolRouter<Self>,
}

#[tool_router]
impl EchoServer {
    #[tool(description = "Returns the text that it is given.")]
    fn echo(&self, Parameters(EchoArguments { text }): Parameters<EchoArguments>) -> String {
        text
    }
}

// Without `router`, the handler would build a new router for each call.
#[tool_handler(router = self.tools)]
impl ServerHandler for EchoServer {}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let server = EchoServer { tools: EchoServer::tool_router() };
    let [mode, address] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        server.serve(rmcp::transport::stdio()).await?.waiting().await?;
        return Ok(());
    };
    // A JSON response is faster than an event stream, but rmcp supports it only without sessions.
    let config =
        StreamableHttpServerConfig::default().with_legacy_session_mode(mode == "sessions").with_json_response(true);
    let service = StreamableHttpService::new(move || Ok(server.clone()), LocalSessionManager::default().into(), config);
    // Nagle's algorithm would stall each event stream until the client's delayed ACK.
    let listener = tokio::net::TcpListener::bind(address).await?.tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(axum::serve(listener, axum::Router::new().nest_service("/mcp", service)).await?)
}
