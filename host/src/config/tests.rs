use proptest::prelude::*;

use super::*;
use crate::home::Home;

fn parse(source: &str) -> Result<Config> {
    Config::parse(source, Path::new("toolpen.toml"))
}

#[test]
fn errors_name_the_line_and_the_rule() {
    let sources = [
        "foldres = []",
        "\n[plugins.a]\nflies = \"read\"",
        "[plugins.a]\nfiles = \"all\"",
        "[plugins.a]\ntimeout = \"soon\"",
        "[plugins.a]\nmemory = \"9GiB\"",
        "[plugins.a]\ncalls = 0",
        "[plugins.a]\nsha256 = \"abc\"",
        "[plugins.a]\nprefix = \"a.b\"",
        "[plugins.a]\nnet = [\"https://example.com/api\"]",
        "[plugins.a]\nheaders.\"*.example.com\".Key = \"x\"",
        "[plugins.a]\nenv = { KEY = \"s3cret${\" }",
        "[plugins.a]\nheaders.\"example.com\" = \"s3cret\"",
        "[plugins.a]\ntcp = [\"*.example.com:5432\"]",
        "[plugins.a]\ntcp = [\"example.com\"]",
        "[plugins.a]\nsecrets.KEY = \"s3cret\"",
        "[plugins.a]\nsecrets.KEY = { value = \"s3cret\", hosts = [] }",
        "[plugins.a]\nsecrets.KEY = { value = \"s3cret\", hosts = [\"*\"] }",
        "[plugins.toolpen]",
        "[plugins.a_b]\n[plugins.a-b]",
        "folders = [\"notes\"]",
        "folders = [",
    ];
    let errors = sources.map(|source| format!("{source}\n=> {}", parse(source).unwrap_err()));
    insta::assert_snapshot!(errors.join("\n\n"));
}

#[test]
fn bom_crlf_and_letter_case_are_accepted() {
    let clean = "[plugins.my-tool]\nfiles = \"read\"\n";
    let saved = "\u{feff}[plugins.My_Tool]\r\nfiles = \"Read\"\r\n";
    assert_eq!(parse(saved).unwrap(), parse(clean).unwrap());
}

proptest! {
    #![proptest_config(crate::seeded_proptest_config())]

    #[test]
    fn escaped_text_expands_to_itself(text in "[a${}:]{0,12}") {
        let template = ValueTemplate::try_from(ValueTemplate::escape(&text)).unwrap();
        prop_assert_eq!(template.expand(&Home::from_environment(None).unwrap()).unwrap(), text);
    }
}
