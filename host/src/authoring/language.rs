//! The languages that have an SDK.

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    /// JavaScript or TypeScript
    #[value(aliases = ["javascript", "ts", "typescript"])]
    Js,
    C,
}

impl Language {
    /// The name of the language's directory under `sdk/` and `sdk/templates/`.
    pub(super) fn directory_name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Js => "js",
            Self::C => "c",
        }
    }
}
