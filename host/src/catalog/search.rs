//! Finds the tools that match a query, for clients that are not given the whole list.

use std::collections::HashMap;
use std::sync::LazyLock;

use bm25::{DefaultTokenizer, Document, SearchEngine, SearchEngineBuilder, Tokenizer};
use regex::Regex;
use serde_json::Value;

use super::{Catalog, CatalogItem, CatalogItemKind, Route};

/// Groups of words that tool authors use interchangeably.
const TOOL_SEARCH_SYNONYMS: [&str; 20] = [
    "create add new make insert",
    "get read show fetch view open retrieve details info check look lookup",
    "list show enumerate recent",
    "update edit change modify rename set",
    "delete remove drop erase destroy cancel clear",
    "search find look lookup",
    "run execute start launch trigger",
    "stop cancel abort kill terminate",
    "enable activate",
    "disable deactivate suspend",
    "send post submit",
    "copy duplicate clone",
    "image picture photo",
    "folder directory",
    "url link website",
    "error exception crash failure",
    "settings configuration config",
    "repository repo",
    "database db",
    "user person member",
];

/// BM25's k1. It is low, so that having all of a query's words counts for more than repeating one.
const BM25_TERM_SATURATION: f32 = 0.3;

pub struct ToolSearchIndex(SearchEngine<String, u32, SynonymTokenizer>);

impl Catalog {
    /// The best match comes first. The first search of a catalog builds its index, which blocks.
    pub fn search_tools(&self, query: &str) -> impl Iterator<Item = (String, &Route)> {
        let index = self.search_index.get_or_init(|| {
            let tools = self.list_routes(CatalogItemKind::Tool, None);
            let documents: Vec<_> =
                tools.map(|(name, route)| Document::new(name.into(), collect_search_text(name, route))).collect();
            ToolSearchIndex(
                SearchEngineBuilder::with_tokenizer_and_documents(SynonymTokenizer::new(), documents)
                    .k1(BM25_TERM_SATURATION)
                    .build(),
            )
        });
        let mut found = index.0.search(query, None);
        let is_inexact = |name: &str| name != query.trim();
        found.sort_by(|a, b| {
            let (a_name, b_name) = (&a.document.id, &b.document.id);
            is_inexact(a_name).cmp(&is_inexact(b_name)).then(b.score.total_cmp(&a.score)).then(a_name.cmp(b_name))
        });
        let names = found.into_iter().map(|found| found.document.id);
        names.filter_map(|name| self.get_route(CatalogItemKind::Tool, &name).map(|route| (name, route)))
    }
}

fn collect_search_text(name: &str, route: &Route) -> String {
    let CatalogItem::Tool(tool) = route.item() else { unreachable!("only tools are indexed") };
    let schema: Value = tool.input_schema.deserialize().unwrap_or_default();
    let parameters = schema["properties"].as_object().into_iter().flat_map(|all| all.keys().map(String::as_str));
    let texts = [tool.title.as_deref(), tool.description.as_deref(), Some(&route.plugin.listing().summary)];
    [name].into_iter().chain(texts.into_iter().flatten()).chain(parameters).collect::<Vec<_>>().join(" ")
}

/// English stems, each with a broader term beside it: its synonyms, or else its first letters.
struct SynonymTokenizer {
    stems: DefaultTokenizer,
    synonym_groups: HashMap<String, Vec<String>>,
}

impl SynonymTokenizer {
    fn new() -> Self {
        let (stems, mut synonym_groups) = (DefaultTokenizer::default(), HashMap::<_, Vec<_>>::new());
        for group in TOOL_SEARCH_SYNONYMS {
            stems
                .tokenize(group)
                .into_iter()
                .for_each(|stem| synonym_groups.entry(stem).or_default().push(group.into()));
        }
        Self { stems, synonym_groups }
    }
}

impl Tokenizer for SynonymTokenizer {
    fn tokenize(&self, text: &str) -> Vec<String> {
        static CAMEL_CASE_REGEX: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\p{L}*\p{Ll}\p{Lu}\p{L}*").expect("the pattern is valid"));
        static CASE_BOUNDARY_REGEX: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(\p{Ll})(\p{Lu})").expect("the pattern is valid"));
        // A camel-case word is also indexed whole, for names such as GitHub.
        let parts =
            CAMEL_CASE_REGEX.find_iter(text).map(|word| CASE_BOUNDARY_REGEX.replace_all(word.as_str(), "$1 $2"));
        let parts: Vec<_> = parts.collect();
        let mut terms = self.stems.tokenize(&format!("{text} {}", parts.join(" ")).replace(['_', '.'], " "));
        let list_broader_terms =
            |stem: &String| self.synonym_groups.get(stem).cloned().unwrap_or_else(|| vec![format!("{stem:.4}…")]);
        terms.extend(terms.iter().flat_map(list_broader_terms).collect::<Vec<_>>());
        // A stem loses the plural, which is all that tells `list_orders` from `get_order` in "open orders".
        let words = text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
        terms.extend(
            words.filter(|word| word.len() > 4 && word.ends_with('s') && !word.ends_with("ss")).map(|word| word + "+"),
        );
        terms
    }
}
