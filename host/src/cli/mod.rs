//! The commands. Each has a file, with its options and what it does.

mod add;
mod backup;
mod build;
mod build_server;
mod call;
mod connect;
mod downloaded_plugin;
mod generate;
mod grant;
mod grant_options;
mod inspect;
mod list;
mod log;
mod new;
mod proposal;
mod remove;
mod restore;
mod serve;
mod server_hints;
mod setup;
mod snapshot;
mod terminal;
mod undo;
mod update;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::home::Home;
use crate::text::escape_control_characters;

/// An MCP server that runs WebAssembly plugins in a sandbox.
///
/// Drop a .wasm component in ~/.toolpen/plugins, and its tools, resources and prompts appear in your MCP client. It
/// reaches only what you grant. TOOLPEN_HOME names another directory than ~/.toolpen.
#[derive(Parser)]
#[command(name = "toolpen", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Use this plugin directory in place of the home's
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    plugins: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::ServeCommand),
    Connect(connect::ConnectCommand),
    Add(add::AddCommand),
    Update(update::UpdateCommand),
    Remove(remove::RemoveCommand),
    List(list::ListCommand),
    Inspect(inspect::InspectCommand),
    Call(call::CallCommand),
    Read(call::ReadCommand),
    Grant(grant::GrantCommand),
    Revoke(grant::RevokeCommand),
    Log(log::LogCommand),
    Undo(undo::UndoCommand),
    New(new::NewCommand),
    Build(build::BuildCommand),
    Backup(backup::BackupCommand),
    Restore(restore::RestoreCommand),
    /// Make shell completions, man pages, or the schema of toolpen.toml
    #[command(subcommand)]
    Generate(generate::GenerateCommand),
    #[command(hide = true)]
    Snapshot(snapshot::SnapshotCommand),
    #[command(hide = true)]
    Compile {
        job: String,
        file: PathBuf,
    },
}

pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(code) => code,
        // The reader of the output, such as `head`, has exited.
        Err(error)
            if error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", escape_control_characters(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { command, plugins }: Cli) -> Result<ExitCode> {
    let home = Home::from_environment(plugins.as_deref())?;
    match command {
        Command::Serve(serve) => serve.run(home.with_command_prefix()),
        Command::Connect(connect) => connect.run(&home),
        Command::Add(add) => add.run(&home),
        Command::Update(update) => update.run(&home),
        Command::Remove(remove) => remove.run(&home),
        Command::List(list) => list.run(&home),
        Command::Inspect(inspect) => inspect.run(&home),
        Command::Call(call) => return call.run(home),
        Command::Read(read) => read.run(home),
        Command::Grant(grant) => grant.run(&home),
        Command::Revoke(revoke) => revoke.run(&home),
        Command::Log(log) => log.run(&home),
        Command::Undo(undo) => undo.run(&home),
        Command::New(new) => new.run(),
        Command::Build(build) => build.run(&home),
        Command::Backup(backup) => backup.run(&home),
        Command::Restore(restore) => restore.run(&home),
        Command::Generate(generate) => generate.run(),
        Command::Snapshot(snapshot) => snapshot.run(&home),
        Command::Compile { job, file } => crate::loader::compiler::run_compiler(&home, &job, file),
    }?;
    Ok(ExitCode::SUCCESS)
}
