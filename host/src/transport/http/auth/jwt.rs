//! Validates an access token that is a JWT. Each error message completes the sentence "The access token …".

use std::time::{Duration, SystemTime};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{DecodingKey, Header, Validation};
use serde_json::Value;

use crate::call::OAuthScopes;
use crate::config::OAuthSettings;
use crate::model::User;

/// The tolerated difference between the issuer's clock and the server's.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(5);

/// The values of the `typ` header that an access token may have: that of RFC 9068, and the generic ones that many
/// issuers use instead.
const ACCESS_TOKEN_TYPES: [&str; 3] = ["at+jwt", "jwt", "jose"];

pub struct AccessToken {
    pub user: User,
    pub client_id: String,
    pub scopes: OAuthScopes,
    pub expiry_time: SystemTime,
}

/// Verifies the signature of `token` with one of `keys`, and validates its type and claims.
pub fn validate_access_token<'a>(
    token: &str,
    header: &Header,
    keys: impl Iterator<Item = &'a Jwk>,
    settings: &OAuthSettings,
    audiences: &[&str],
) -> Result<AccessToken, String> {
    // The library rejects an algorithm of another family than the key's, and no key here is a shared secret.
    let mut validation = Validation::new(header.alg);
    (validation.leeway, validation.validate_nbf) = (MAX_CLOCK_SKEW.as_secs(), true);
    validation.set_required_spec_claims(&["exp", "iss", "aud"]);
    validation.set_issuer(&[&settings.issuer.written]);
    validation.set_audience(audiences);
    for key in keys.filter_map(|key| DecodingKey::from_jwk(key).ok()) {
        return match jsonwebtoken::decode(token, &key, &validation).map_err(|error| error.into_kind()) {
            Ok(data) => check_token_type(header, &data.claims).and_then(|()| parse_claims(&data.claims, settings)),
            Err(ErrorKind::ExpiredSignature) => Err("has expired".into()),
            Err(ErrorKind::ImmatureSignature) => Err("is not valid yet".into()),
            Err(ErrorKind::InvalidIssuer) => Err("is from another issuer".into()),
            Err(ErrorKind::InvalidAudience) => Err(format!("is not for the audience {}", audiences[0])),
            Err(ErrorKind::MissingRequiredClaim(claim)) => Err(format!("has no `{claim}`")),
            Err(_) => continue,
        };
    }
    Err("is not signed with a key of the issuer".into())
}

/// An issuer signs logout, security event, ID and refresh tokens with the same keys as access tokens.
fn check_token_type(header: &Header, claims: &Value) -> Result<(), String> {
    let media_type = header.typ.as_deref().unwrap_or("jwt").to_ascii_lowercase();
    // RFC 7515 makes the prefix optional.
    if !ACCESS_TOKEN_TYPES.contains(&media_type.strip_prefix("application/").unwrap_or(&media_type)) {
        return Err("is another kind of JWT: its `typ` header must be `at+jwt` or `JWT`".into());
    }
    // Logout and security event tokens have `events`, with or without the header. Amazon Cognito states the kind of
    // token in `token_use`, and Keycloak in a `typ` claim.
    let conflicts = [
        ("events", !claims["events"].is_null()),
        ("token_use", claims["token_use"].as_str().is_some_and(|kind| ["id", "refresh"].contains(&kind))),
        ("typ", claims["typ"].as_str().is_some_and(|kind| ["ID", "Logout", "Refresh", "Offline"].contains(&kind))),
    ];
    match conflicts.into_iter().find(|(_, is_conflict)| *is_conflict) {
        Some((claim, _)) => Err(format!("is another kind of JWT, according to its `{claim}` claim")),
        None => Ok(()),
    }
}

fn parse_claims(claims: &Value, settings: &OAuthSettings) -> Result<AccessToken, String> {
    let user_claim = settings.user_claim.as_deref().unwrap_or("sub");
    let user_name = claims[user_claim].as_str().filter(|name| !name.is_empty());
    let user = User::named(user_name.ok_or_else(|| format!("has no `{user_claim}`"))?);
    if !claims["cnf"].is_null() {
        return Err("is bound to a key, and toolpen accepts only bearer tokens".into());
    }
    let expiry_time = (claims["exp"].as_f64())
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .and_then(|since_epoch| (SystemTime::UNIX_EPOCH + MAX_CLOCK_SKEW).checked_add(since_epoch))
        .ok_or("has no time in `exp`")?;
    if expiry_time <= SystemTime::now() {
        return Err("has expired".into());
    }
    // Issuers differ in the name of the claim, and in whether it is an array.
    let scopes = [&claims["scope"], &claims["scp"]]
        .into_iter()
        .flat_map(|claim| claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice))
        .filter_map(Value::as_str)
        .flat_map(str::split_ascii_whitespace);
    let client_id = claims["client_id"].as_str().or(claims["azp"].as_str()).unwrap_or_default().into();
    Ok(AccessToken { user, client_id, scopes: OAuthScopes(Some(scopes.map(Into::into).collect())), expiry_time })
}
