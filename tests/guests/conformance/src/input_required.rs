//! Input requests under the keys that the suite answers, in one round or in several.

use toolpen::client::{self, Sampling};
use toolpen::{Result, Value, json, prompt, resource, tool};

/// Asks for one field of a form.
fn elicit_field(key: &str, message: &str, field: &str, kind: &str) -> Result<Value> {
    let schema = json!({ "type": "object", "properties": { field: { "type": kind } }, "required": [field] });
    let mut form =
        client::ask_form_with::<Value>(key, message, &schema)?.accepted().ok_or("The user gave no answer.")?;
    Ok(form[field].take())
}

fn elicit_string(key: &str, message: &str, field: &str) -> Result<String> {
    Ok(elicit_field(key, message, field, "string")?.as_str().unwrap_or_default().into())
}

fn request_sampling(key: &str, question: &str, max_tokens: u32) -> Result<String> {
    Ok(client::sample(key, Sampling::from(question).max_tokens(max_tokens))?.text().into())
}

/// Greets the user by name.
#[tool]
fn test_input_required_result_elicitation() -> Result<String> {
    Ok(format!("Hello, {}!", elicit_string("user_name", "What is your name?", "name")?))
}

/// Returns the answer of the client's model.
#[tool]
fn test_input_required_result_sampling() -> Result<String> {
    request_sampling("capital_question", "What is the capital of France?", 100)
}

/// Lists the client's roots.
#[tool]
fn test_input_required_result_list_roots() -> Result<String> {
    let uris: Vec<_> = client::roots("client_roots")?.into_iter().map(|root| root.uri).collect();
    Ok(format!("Roots: {}", uris.join(", ")))
}

/// Asks for a confirmation. Succeeds only on a retry whose request state the host accepted.
#[tool]
fn test_input_required_result_request_state() -> Result<String> {
    Ok(format!("state-ok, confirmed: {}", elicit_field("confirm", "Please confirm", "ok", "boolean")?))
}

/// Asks for a confirmation, for a retry with a changed state.
#[tool]
fn test_input_required_result_tampered_state() -> Result<String> {
    test_input_required_result_request_state()
}

/// Asks three kinds of question in one round.
#[tool]
fn test_input_required_result_multiple_inputs() -> Result<String> {
    let name = test_input_required_result_elicitation();
    let greeting = request_sampling("greeting", "Generate a greeting", 50);
    let roots = test_input_required_result_list_roots();
    Ok([name?, greeting?, roots?].join("\n"))
}

/// Asks one question after another.
#[tool]
fn test_input_required_result_multi_round() -> Result<String> {
    let name = elicit_string("step1", "Step 1: What is your name?", "name")?;
    let color = elicit_string("step2", "Step 2: What is your favorite color?", "color")?;
    Ok(format!("{name} likes {color}."))
}

/// Asks only what the client can answer.
#[tool]
fn test_input_required_result_capabilities() -> Result<String> {
    let capabilities = client::can();
    let name = capabilities.form.then(test_input_required_result_elicitation);
    let capital = capabilities.sampling.then(test_input_required_result_sampling);
    let answers = [name, capital].into_iter().flatten().collect::<Result<Vec<_>>>()?;
    Ok(if answers.is_empty() { "Nothing could be asked.".into() } else { answers.join("\n") })
}

/// Asks the user for its context.
#[prompt]
#[resource("test://with-a-question", mime_type = "text/plain")]
fn test_input_required_result_prompt() -> Result<String> {
    Ok(format!("Context: {}", elicit_string("user_context", "What context should the prompt use?", "context")?))
}
