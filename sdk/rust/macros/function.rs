//! Parses an annotated function and generates the code that calls it.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, ExprLit, FnArg, Ident, ItemFn, Lit, LitStr, Pat, ReturnType, Type};

pub struct AnnotatedFunction {
    /// The function without its parameters' attributes, which rustc would reject.
    pub item: ItemFn,
    parameters: Vec<Parameter>,
}

struct Parameter {
    attributes: Vec<Attribute>,
    name: Ident,
    ty: Type,
}

impl Parameter {
    fn take_from_fn_argument(input: &mut FnArg) -> syn::Result<Self> {
        let FnArg::Typed(typed) = input else {
            return Err(Error::new_spanned(input, "a method cannot be declared; use a free function"));
        };
        let Pat::Ident(pattern) = &*typed.pat else {
            return Err(Error::new_spanned(&typed.pat, "use an identifier: it becomes the name of the argument"));
        };
        if let Type::Reference(_) = *typed.ty {
            return Err(Error::new_spanned(&typed.ty, "use an owned type, such as `String` or `Vec<T>`"));
        }
        Ok(Self { attributes: std::mem::take(&mut typed.attrs), name: pattern.ident.clone(), ty: (*typed.ty).clone() })
    }
}

impl AnnotatedFunction {
    pub fn new(mut item: ItemFn) -> syn::Result<Self> {
        if let Some(keyword) = item.sig.asyncness {
            return Err(Error::new_spanned(keyword, "remove `async`: each call has its own instance and may block"));
        }
        let parameters =
            item.sig.inputs.iter_mut().map(Parameter::take_from_fn_argument).collect::<syn::Result<_>>()?;
        Ok(Self { item, parameters })
    }

    pub fn name(&self) -> String {
        self.item.sig.ident.unraw().to_string()
    }

    pub fn create_error(&self, message: &str) -> Error {
        Error::new_spanned(&self.item.sig.ident, message)
    }

    pub fn get_doc_comment(&self) -> String {
        let docs = self.item.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
        let lines = docs.filter_map(|doc| match &doc.meta.require_name_value().ok()?.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        });
        let text: String = lines.map(|line| format!("{}\n", line.strip_prefix(' ').unwrap_or(&line))).collect();
        text.trim().to_owned()
    }

    /// Rejects a parameter that is not a variable of `uri`, because it could never get a value.
    pub fn check_uri_variables(&self, uri: &LitStr) -> syn::Result<()> {
        let template = uri.value();
        let expressions = template.split('{').skip(1).filter_map(|rest| rest.split('}').next());
        let variables: Vec<_> =
            expressions.flat_map(|names| names.trim_start_matches(['+', '/', '.', '#', '?']).split(',')).collect();
        let unbound_parameter = self.parameters.iter().find(|parameter| {
            let may_be_renamed = parameter.attributes.iter().any(|attribute| attribute.path().is_ident("serde"));
            !may_be_renamed && !variables.iter().any(|variable| parameter.name.unraw() == variable)
        });
        unbound_parameter.map_or(Ok(()), |Parameter { name, .. }| {
            Err(Error::new_spanned(name, format!("the URI has no variable {{{name}}}")))
        })
    }

    /// Defines `__Arguments`, with a field for each parameter after the first `skip_count`.
    pub fn build_arguments_struct(&self, skip_count: usize, with_schema: bool) -> TokenStream {
        let fields = self.parameters.iter().skip(skip_count);
        let fields = fields.map(|Parameter { attributes, name, ty }| quote!(#(#attributes)* #name: #ty));
        let schema = with_schema
            .then(|| quote!(#[derive(::toolpen::schemars::JsonSchema)] #[schemars(crate = "::toolpen::schemars")]));
        quote! {
            #[derive(::toolpen::serde::Deserialize)]
            #schema
            #[serde(crate = "::toolpen::serde")]
            struct __Arguments { #(#fields),* }
        }
    }

    /// Generates a call with `__typed` for each of the first `skip_count` parameters, then `__arguments`.
    pub fn generate_call_expression(&self, skip_count: usize) -> TokenStream {
        let function = &self.item.sig.ident;
        let values = self.parameters.iter().enumerate().map(|(index, Parameter { name, .. })| {
            if index < skip_count { quote!(__typed) } else { quote!(__arguments.#name) }
        });
        quote!(#function(#(#values),*))
    }

    /// Generates the `ReturnConverter` from the function's return type to `target`.
    pub fn generate_return_converter(&self, target: TokenStream) -> TokenStream {
        let return_type = match &self.item.sig.output {
            ReturnType::Default => quote!(()),
            ReturnType::Type(_, ty) => quote!(#ty),
        };
        let probe = quote!((&&&&sdk::ReturnTypeProbe::<#return_type, #target>::NEW));
        quote_spanned!(return_type.span()=> #probe.get_converter())
    }
}
