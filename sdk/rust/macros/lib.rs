//! The attributes of the `toolpen` crate, which documents them.

mod function;
mod options;

use function::AnnotatedFunction;
use options::AttributeOptions;
use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::quote;

#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    expand_with_registration(options, item, |options, function| {
        let listing = build_listing_fields(options, function);
        let [read_only, destructive, idempotent, open_world] =
            ["read_only", "destructive", "idempotent", "open_world"].map(|hint| options.take_optional(hint));
        let input_schema = options.take("input_schema");
        let arguments = function.build_arguments_struct(0, input_schema.is_none());
        let input_schema =
            input_schema.map_or(quote!(sdk::build_input_schema::<__Arguments>()), |schema| quote!(#schema));
        let (converter, call) =
            (function.generate_return_converter(quote!(::toolpen::ToolResult)), function.generate_call_expression(0));
        let output_schema =
            options.take("output_schema").map_or(quote!(#converter.build_schema()), |schema| quote!(Some(#schema)));
        Ok(quote! {
            #arguments
            sdk::submit!(sdk::ToolDeclaration {
                listing: #listing,
                annotations: sdk::Annotations {
                    read_only: #read_only,
                    destructive: #destructive,
                    idempotent: #idempotent,
                    open_world: #open_world,
                },
                input_schema: || #input_schema,
                output_schema: || #output_schema,
                handler: |__json| {
                    let __arguments: __Arguments = sdk::from_json(__json)?;
                    #converter.convert(#call)
                },
            });
        })
    })
}

#[proc_macro_attribute]
pub fn resource(options: TokenStream, item: TokenStream) -> TokenStream {
    expand_with_registration(options, item, |options, function| {
        let uri = options.take_positional("a URI, as in #[toolpen::resource(\"notes://{title}\")]")?;
        function.check_uri_variables(&uri)?;
        let (listing, mime_type) = (build_listing_fields(options, function), options.take_optional("mime_type"));
        let arguments = function.build_arguments_struct(0, false);
        let (converter, call) =
            (function.generate_return_converter(quote!(sdk::ResourceResult)), function.generate_call_expression(0));
        Ok(quote! {
            #arguments
            sdk::submit!(sdk::ResourceDeclaration {
                listing: #listing,
                uri: #uri,
                mime_type: #mime_type,
                handler: |__json| {
                    let __arguments: __Arguments = sdk::from_strings(__json)?;
                    #converter.convert(#call)
                },
            });
        })
    })
}

#[proc_macro_attribute]
pub fn prompt(options: TokenStream, item: TokenStream) -> TokenStream {
    expand_with_registration(options, item, |options, function| {
        let (listing, arguments) = (build_listing_fields(options, function), function.build_arguments_struct(0, true));
        let (converter, call) =
            (function.generate_return_converter(quote!(::toolpen::PromptResult)), function.generate_call_expression(0));
        Ok(quote! {
            #arguments
            sdk::submit!(sdk::PromptDeclaration {
                listing: #listing,
                schema: sdk::build_input_schema::<__Arguments>,
                handler: |__json| {
                    let __arguments: __Arguments = sdk::from_strings(__json)?;
                    #converter.convert(#call)
                },
            });
        })
    })
}

#[proc_macro_attribute]
pub fn complete(options: TokenStream, item: TokenStream) -> TokenStream {
    expand_with_registration(options, item, |options, function| {
        let (target, argument) = match (options.take("prompt"), options.take("template"), options.take("argument")) {
            (Some(name), None, Some(argument)) => (quote!(Prompt(#name)), argument),
            (None, Some(uri), Some(argument)) => (quote!(Template(#uri)), argument),
            _ => return Err(function.create_error("specify `argument`, and either `prompt` or `template`")),
        };
        let arguments = function.build_arguments_struct(1, false);
        let (converter, call) =
            (function.generate_return_converter(quote!(sdk::CompletionValues)), function.generate_call_expression(1));
        Ok(quote! {
            #arguments
            sdk::submit!(sdk::CompleterDeclaration {
                target: sdk::CompletionTarget::#target,
                argument: #argument,
                handler: |__typed, __json| {
                    let __arguments: __Arguments = sdk::from_strings(__json)?;
                    #converter.convert(#call)
                },
            });
        })
    })
}

#[proc_macro_attribute]
pub fn data(options: TokenStream, item: TokenStream) -> TokenStream {
    syn::parse_macro_input!(options as syn::parse::Nothing);
    let item = Tokens::from(item);
    quote! {
        #[derive(::toolpen::serde::Serialize, ::toolpen::serde::Deserialize, ::toolpen::schemars::JsonSchema)]
        #[serde(crate = "::toolpen::serde")]
        #[schemars(crate = "::toolpen::schemars")]
        #item
    }
    .into()
}

/// Emits the function, which stays callable, followed by the registration that `register` generates.
fn expand_with_registration(
    options: TokenStream,
    item: TokenStream,
    register: impl FnOnce(&mut AttributeOptions, &AnnotatedFunction) -> syn::Result<Tokens>,
) -> TokenStream {
    let expand = || {
        let function = AnnotatedFunction::new(syn::parse(item)?)?;
        let mut options: AttributeOptions = syn::parse(options)?;
        let registration = register(&mut options, &function)?;
        options.reject_unused()?;
        let item = &function.item;
        Ok(quote! {
            #item
            const _: () = {
                use ::toolpen::__private::{self as sdk, probes::*};
                #registration
            };
        })
    };
    expand().unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Generates the fields that tools, resources and prompts share.
fn build_listing_fields(options: &mut AttributeOptions, function: &AnnotatedFunction) -> Tokens {
    let function_name = function.name();
    let name = options.take("name").map_or(quote!(#function_name), |name| quote!(#name));
    let doc = function.get_doc_comment();
    let description = options.take("description").map_or(quote!(#doc), |text| quote!(#text));
    let title = options.take_optional("title");
    let when = options.take("when").map_or(quote!(|| true), |when| quote!(#when));
    let extra = options.take_optional("extra");
    quote! {
        sdk::ListingFields {
            name: #name,
            title: #title,
            description: #description,
            extra: || #extra,
            when: #when,
            source_position: (::core::module_path!(), ::core::line!()),
        }
    }
}
