use proptest::prelude::*;

use super::ProtectionLevel::{Hidden, ReadOnly};
use super::*;

fn create_protection_matcher(protected: &[&str], unprotected: &[&str], directory: &str) -> ProtectionMatcher {
    let parse = |patterns: &[&str]| patterns.iter().map(|text| text.to_string().try_into().unwrap()).collect();
    ProtectionMatcher::new(parse(protected), parse(unprotected), [directory])
}

/// A trailing slash marks a directory.
fn get_protection_level(matcher: &ProtectionMatcher, path: &str) -> Option<ProtectionLevel> {
    matcher.match_path(path, path.ends_with('/')).active_rule().map(ProtectionRule::level)
}

#[test]
fn the_suggested_pattern_lifts_the_rule_for_one_path() {
    let match_rule = |unprotected: &[String], path: &str| {
        let patterns = unprotected.iter().map(|pattern| pattern.clone().try_into().unwrap()).collect();
        ProtectionMatcher::new(Vec::new(), patterns, ["/open"]).match_path(path, false).active_rule().cloned()
    };
    for path in ["/open/a/.env", "/open/[a]{b,c}*?/.ENV. ", r"/open/a\b/.ssh/config"] {
        let patterns = ProtectionViolation::at_path(match_rule(&[], path).unwrap(), path).list_unprotect_patterns();
        assert_eq!(match_rule(&patterns, path), None, "{patterns:?}");
        for other in ["/open/.env", "/open/abxy/.env", r"/open/a\b/.ssh/id_rsa"] {
            assert!(match_rule(&patterns, other).is_some(), "{patterns:?} lifts {other}");
        }
    }
}

#[test]
fn every_built_in_pattern_applies_at_any_depth_and_its_remedy_lifts_it() {
    let matcher = create_protection_matcher(&[], &[], "/project");
    for group in builtin::PROTECTION_RULE_GROUPS {
        for pattern in group.patterns.iter().filter(|pattern| !pattern.starts_with('!')) {
            let example =
                pattern.replace("**", "a/b").replace('*', "x") + if pattern.ends_with('/') { "file" } else { "" };
            for path in [format!("/project/{example}"), format!("/project/a/b/{}", example.to_uppercase())] {
                let rule = matcher.match_path(&path, false).active_rule().cloned().expect(&path);
                assert_eq!(rule.level(), group.level, "{path}");
                let lifted = create_protection_matcher(&[], &[&rule.to_unprotect_pattern().unwrap()], "/project");
                assert_eq!(get_protection_level(&lifted, &path), None, "{path}");
            }
        }
    }
}

#[test]
fn similar_names_are_not_protected() {
    let matcher = create_protection_matcher(&[], &[], "/project");
    let names = [".env.example", ".env.local.sample", ".env.template", "env", ".environment", "id_rsa.pub", "monkey"];
    let paths = [".gitignore", ".github/workflows/ci.yml", "config", "src/config.json", ".config/app", ".cargo/x"];
    for path in names.into_iter().chain(paths) {
        assert_eq!(get_protection_level(&matcher, &format!("/project/{path}")), None, "{path}");
    }
    assert_eq!(get_protection_level(&matcher, "/project/.git/refs/heads/config"), Some(ReadOnly));
    assert_eq!(get_protection_level(&matcher, "/project/.ssh/.env.example"), Some(Hidden));
}

#[test]
fn protect_adds_rules_and_cannot_remove_built_in_ones() {
    let patterns = ["*.tfstate", "!public.tfstate", "private/", "/top", "conf/Caf\u{e9}", "!.env"];
    let matcher = create_protection_matcher(&patterns, &[], "/project");
    for path in ["a/B.TFSTATE", "a/private/x", "private/public.tfstate", "top/x", "a/conf/cafe\u{301}", ".env"] {
        assert_eq!(get_protection_level(&matcher, &format!("/project/{path}")), Some(Hidden), "{path}");
    }
    for path in ["public.tfstate", "private", "a/top", "caf\u{e9}"] {
        assert_eq!(get_protection_level(&matcher, &format!("/project/{path}")), None, "{path}");
    }
}

#[test]
fn unprotect_lifts_only_the_paths_that_match() {
    let matcher =
        create_protection_matcher(&[], &[".vscode/", "!.vscode/tasks.json", "app/.env", "tmp/"], "/tmp/project");
    for (path, expected) in [
        (".vscode/mcp.json", None),
        (".vscode/tasks.json", Some(ReadOnly)),
        ("app/.env", None),
        ("other/app/.env", Some(Hidden)),
        (".env", Some(Hidden)),
    ] {
        assert_eq!(get_protection_level(&matcher, &format!("/tmp/project/{path}")), expected, "{path}");
    }
}

#[test]
fn rules_above_an_open_directory_apply_until_lifted() {
    let directory = "/project/.claude/worktrees/a";
    assert_eq!(
        get_protection_level(&create_protection_matcher(&[], &[], directory), &format!("{directory}/x")),
        Some(ReadOnly)
    );
    let lifted = create_protection_matcher(&[], &[".claude/"], directory);
    assert_eq!(get_protection_level(&lifted, &format!("{directory}/x")), None);
    assert_eq!(get_protection_level(&lifted, &format!("{directory}/.env")), Some(Hidden));
}

#[test]
fn patterns_that_would_match_nothing_are_rejected() {
    for text in ["", " ", "!", "# comment", "~/notes", "./notes", "a/../b", "a\nb", "{a"] {
        assert!(PathPattern::try_from(text.to_owned()).is_err(), "{text:?}");
    }
}

proptest! {
    #![proptest_config(crate::seeded_proptest_config())]

    #[test]
    fn any_pattern_parses_or_is_rejected(text in r"[a!#/*?\\\[\]{},. é]{0,8}") {
        if let Ok(pattern) = PathPattern::try_from(text.clone()) {
            prop_assert_eq!(pattern.to_string(), text);
            let matcher = ProtectionMatcher::new(vec![pattern.clone()], vec![pattern], ["/a"]);
            prop_assert!(matcher.match_path("/a/é/a", false).folded_path().starts_with("/a/"));
        }
    }
}
