//! Parses an attribute's arguments.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Ident, LitStr, Token, parse_quote};

/// An optional string, then `key = value` pairs. A key alone means `key = true`.
pub struct AttributeOptions {
    positional: Option<LitStr>,
    named: Vec<(Ident, Expr)>,
    known_keys: Vec<&'static str>,
}

impl Parse for AttributeOptions {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let positional: Option<LitStr> = input.parse()?;
        if positional.is_some() && !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
        let parse_pair = |input: ParseStream| {
            let key = input.parse()?;
            let has_value = input.parse::<Option<Token![=]>>()?.is_some();
            Ok((key, if has_value { input.parse()? } else { parse_quote!(true) }))
        };
        let named = input.parse_terminated(parse_pair, Token![,])?.into_iter().collect();
        Ok(Self { positional, named, known_keys: Vec::new() })
    }
}

impl AttributeOptions {
    pub fn take_positional(&mut self, expected: &str) -> syn::Result<LitStr> {
        self.positional.take().ok_or_else(|| Error::new(Span::call_site(), format!("expected {expected}")))
    }

    pub fn take(&mut self, key: &'static str) -> Option<Expr> {
        self.known_keys.push(key);
        let index = self.named.iter().position(|(name, _)| name == key)?;
        Some(self.named.remove(index).1)
    }

    /// Removes the option `key` and returns it as an expression of type `Option`.
    pub fn take_optional(&mut self, key: &'static str) -> TokenStream {
        self.take(key).map_or(quote!(None), |value| quote!(Some(#value)))
    }

    /// Fails if any argument has not been taken.
    pub fn reject_unused(self) -> syn::Result<()> {
        let unused_span = self.positional.map(|text| text.span()).or(self.named.first().map(|(key, _)| key.span()));
        let message = format!("unknown or repeated option; the options are {}", self.known_keys.join(", "));
        unused_span.map_or(Ok(()), |span| Err(Error::new(span, message)))
    }
}
