use std::process::ExitCode;

fn main() -> ExitCode {
    toolpen::cli::main()
}
