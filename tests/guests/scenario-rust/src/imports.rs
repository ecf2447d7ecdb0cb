//! The host's imports: reporting, environment, files, HTTP, the store and client requests.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::UNIX_EPOCH;
use toolpen::client::{self, Reply, Sampling};
use toolpen::files::{self, Kind};
use toolpen::http::Request;
use toolpen::{Level, Result, Value, json, store, tool};

/// Reports each of its steps as progress.
#[tool]
fn work(steps: u32) -> &'static str {
    for step in 1..=steps {
        toolpen::progress(step.into(), f64::from(steps), format!("step {step}").as_str());
    }
    "done"
}

/// Logs a message at the levels debug and warning, and prints it.
#[tool]
fn log(message: String) -> &'static str {
    toolpen::log(Level::Debug, &message);
    toolpen::log(Level::Warning, &message);
    println!("{message}");
    "logged"
}

/// Returns the time in seconds, a random number below 1, and the variable SCENARIO_NAME.
#[tool]
fn surroundings() -> Result<Value> {
    let random = f64::from(RandomState::new().hash_one(0) as u32) / 2f64.powi(32);
    let name = std::env::var("SCENARIO_NAME").ok();
    Ok(json!({ "time": UNIX_EPOCH.elapsed()?.as_secs_f64(), "random": random, "name": name }))
}

/// Lists the open folders.
#[tool]
fn folders() -> Result<Vec<Value>> {
    Ok(files::folders()?
        .iter()
        .map(|directory| json!({ "path": directory.path, "writable": directory.writable }))
        .collect())
}

/// Makes a path absolute.
#[tool]
fn locate(path: String) -> Result<String> {
    Ok(files::locate(&path, false)?.to_string())
}

/// Returns a file's bytes in hexadecimal.
#[tool]
fn read(path: String) -> Result<String> {
    Ok(files::read(&path)?.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Returns a file's text.
#[tool]
fn read_text(path: String) -> Result<String> {
    files::read_text(&path)
}

/// Replaces a file's text.
#[tool]
fn write(path: String, text: String) -> Result<()> {
    files::write(&path, text)
}

/// Lists a folder, one name a line, with `/` after those of folders.
#[tool]
fn list(path: String) -> Result<String> {
    let format_entry = |entry: files::Entry| entry.name + if entry.kind == Kind::Folder { "/" } else { "" };
    Ok(files::list(&path)?.into_iter().map(format_entry).collect::<Vec<_>>().join("\n"))
}

/// Sends an HTTP request.
#[tool]
fn fetch(
    url: String,
    method: Option<String>,
    #[serde(default)] headers: BTreeMap<String, String>,
    body: Option<String>,
) -> Result<Value> {
    let request = Request::new(method.as_deref().unwrap_or("GET"), url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    let response = body.into_iter().fold(request, Request::body).fetch()?;
    let (status, url) = (response.status, response.url.to_string());
    let content_type = response.header("Content-Type").map(str::to_owned);
    Ok(json!({ "status": status, "url": url, "type": content_type, "text": response.text()? }))
}

/// Returns `{"value": …}`, which is null for a key that is not stored.
#[tool]
fn store_get(key: String) -> Result<Value> {
    Ok(json!({ "value": store::get::<Value>(&key)? }))
}

/// Stores a string.
#[tool]
fn store_set(key: String, value: String) -> Result<()> {
    store::set(&key, &value)
}

/// Deletes a key.
#[tool]
fn store_delete(key: String) -> Result<()> {
    store::delete(&key)
}

/// Lists the keys.
#[tool]
fn store_keys() -> Result<Vec<String>> {
    store::keys()
}

/// Appends to a stored list, and returns its new length.
#[tool]
fn store_append(key: String, item: String) -> Result<usize> {
    let append = |items: Option<Vec<String>>| Ok([items.unwrap_or_default(), vec![item.clone()]].concat());
    Ok(store::update(&key, append)?.len())
}

/// Adds to a counter.
#[tool]
fn store_increment(key: String, delta: i64) -> Result<i64> {
    store::increment(&key, delta)
}

/// Says what the client can be asked.
#[tool]
fn can() -> Value {
    let can = client::can();
    json!({ "form": can.form, "url": can.url, "sampling": can.sampling, "roots": can.roots })
}

#[toolpen::data]
#[serde(rename_all = "lowercase")]
enum Size {
    Small,
    Large,
}

#[toolpen::data]
struct Order {
    /// Who it is for.
    name: String,
    size: Size,
    count: Option<i32>,
}

fn format_reply<T>(reply: Reply<T>, format_value: impl FnOnce(T) -> String) -> String {
    match reply {
        Reply::Accepted(value) => format_value(value),
        Reply::Declined => "declined".into(),
        Reply::Cancelled => "cancelled".into(),
    }
}

/// Takes an order by form, as in "2 large for Ada".
#[tool]
fn ask_form() -> Result<String> {
    Ok(format_reply(client::ask_form("order", "What would you like?")?, |order: Order| {
        let size = if let Size::Large = order.size { "large" } else { "small" };
        format!("{} {size} for {}", order.count.unwrap_or(1), order.name)
    }))
}

/// Asks the user to open a URL.
#[tool]
fn ask_url(url: String) -> Result<String> {
    Ok(format_reply(client::ask_url("visit", "Please sign in.", &url)?, |()| "accepted".into()))
}

/// Asks the client's model, and returns "MODEL: ANSWER".
#[tool]
fn sample(question: String) -> Result<String> {
    let answer = client::sample("answer", Sampling::from(question).system_prompt("Be brief.").max_tokens(50))?;
    Ok(format!("{}: {}", answer.model, answer.text()))
}

/// Asks the client's model two questions in one round, and returns an answer a line.
#[tool]
fn sample_both(first: String, second: String) -> Result<String> {
    let (first, second) = (client::sample("first", first), client::sample("second", second));
    Ok(format!("{}\n{}", first?.text(), second?.text()))
}

/// Lists the URIs of the client's roots.
#[tool]
fn roots() -> Result<Vec<String>> {
    Ok(client::roots("roots")?.into_iter().map(|root| root.uri).collect())
}
