//! Resources, prompts, completion, and lists that change.

use toolpen::{Content, Error, Message, Result, Value, complete, json, prompt, resource, store, tool};

/// A fixed text.
#[resource("scenario://text", title = "Text", mime_type = "text/plain")]
fn text() -> &'static str {
    "Some text."
}

/// Fixed bytes.
#[resource("scenario://bytes", mime_type = "application/octet-stream")]
fn bytes() -> Vec<u8> {
    vec![7, 8, 9]
}

/// Fixed JSON.
#[resource("scenario://data")]
fn data() -> Value {
    json!({ "count": 3 })
}

/// A stored note.
#[resource("scenario://notes/{title}", mime_type = "text/plain")]
fn note(title: String) -> Result<String> {
    store::get(&format!("note:{title}"))?.ok_or_else(|| Error::not_found(format!("There is no note {title}.")))
}

/// Stores a note and tells its subscribers.
#[tool]
fn save_note(title: String, text: String) -> Result<()> {
    store::set(&format!("note:{title}"), &text)?;
    toolpen::resource_changed(&format!("scenario://notes/{title}"));
    Ok(())
}

#[complete(template = "scenario://notes/{title}", argument = "title")]
fn complete_title(prefix: String) -> Result<Vec<String>> {
    let keys = store::keys()?;
    let titles = keys.iter().filter_map(|key| key.strip_prefix("note:"));
    Ok(titles.filter(|title| title.starts_with(&prefix)).map(Into::into).collect())
}

/// Asks about a city.
#[prompt(title = "Visit")]
fn visit(
    /// Where to go.
    city: String,
    country: Option<String>,
) -> String {
    format!("Tell me about {}.", [Some(city), country].into_iter().flatten().collect::<Vec<_>>().join(", "))
}

#[complete(prompt = "visit", argument = "city")]
fn complete_city(prefix: String, country: Option<String>) -> Vec<&'static str> {
    let all = [("Paris", "France"), ("Parma", "Italy"), ("Rome", "Italy")].into_iter();
    let in_country = all.filter(|(_, city_country)| country.as_ref().is_none_or(|country| country == city_country));
    in_country.map(|(city, _)| city).filter(|city| city.starts_with(&prefix)).collect()
}

/// A conversation with a picture.
#[prompt]
fn conversation() -> Vec<Message> {
    vec![Message::user(Content::image([1, 2, 3], "image/png")), Message::assistant("A fine picture.")]
}

fn is_unlocked() -> bool {
    store::get("unlocked") == Ok(Some(true))
}

/// Has the hidden tool, resource and prompt listed.
#[tool]
fn unlock() -> Result<()> {
    store::set("unlocked", &true)?;
    toolpen::list_changed();
    Ok(())
}

/// Listed once unlocked.
#[tool(when = is_unlocked)]
#[resource("scenario://hidden", when = is_unlocked)]
#[prompt(when = is_unlocked)]
fn hidden() -> &'static str {
    "Found."
}
