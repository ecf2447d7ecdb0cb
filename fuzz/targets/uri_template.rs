//! A template is refused or can match. The input is a template and a URI, a line each.

#![no_main]

use toolpen::catalog::template::UriTemplate;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (template, uri) = input.split_once('\n').unwrap_or((input, ""));
    let Ok(template) = template.parse::<UriTemplate>() else { return };
    // Or two plugins could list one template with no clash reported.
    assert!(template.overlaps(&template));
    let uri = format!("{}{uri}", template.literal_prefix());
    assert!(template.is_match(&uri) || template.extract_variables(&uri).is_err());
    if let Ok(variables) = template.extract_variables(&uri) {
        assert!(variables.values().map(String::len).sum::<usize>() <= uri.len());
    }
});
