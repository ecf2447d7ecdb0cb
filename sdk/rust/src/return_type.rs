//! Selects the conversion from a function's return type to a result, by autoref specialization.
//!
//! A `String` is both text and serialisable, so the impls of a single trait would overlap. Instead, four traits
//! share one method name, each at another reference depth of `ReturnTypeProbe`, and method resolution picks the first match.

use crate::Result;
use serde::Serialize;
use serde_json::Value;
use std::marker::PhantomData;

/// A result type that can be built from any serialisable value.
pub trait FromData: Sized {
    fn from_data(data: &impl Serialize) -> Result<Self>;
}

pub struct ReturnTypeProbe<Returned, Target>(PhantomData<(Returned, Target)>);

impl<Returned, Target> ReturnTypeProbe<Returned, Target> {
    pub const NEW: Self = Self(PhantomData);
}

pub struct ReturnConverter<Returned, Target> {
    convert: fn(Returned) -> Result<Target>,
    schema: fn() -> Option<Value>,
}

impl<Returned, Target> ReturnConverter<Returned, Target> {
    pub fn convert(self, value: Returned) -> Result<Target> {
        (self.convert)(value)
    }

    pub fn build_schema(self) -> Option<Value> {
        (self.schema)()
    }
}

pub mod probes {
    use super::{FromData, ReturnConverter, ReturnTypeProbe};
    use crate::Error;
    use crate::schema::build_output_schema;
    use schemars::JsonSchema;
    use serde::Serialize;

    macro_rules! define_probe {
        ($name:ident<$($generic:ident),*> for [$($reference:tt)*] $returned:ty, [$($bound:tt)*], $converter:expr) => {
            pub trait $name<Returned, Target> {
                fn get_converter(&self) -> ReturnConverter<Returned, Target>;
            }

            impl<$($generic,)* Target> $name<$returned, Target> for $($reference)* ReturnTypeProbe<$returned, Target>
            where
                $($bound)*
            {
                fn get_converter(&self) -> ReturnConverter<$returned, Target> {
                    $converter
                }
            }
        };
    }

    define_probe!(
        FallibleValue<T, E> for [&&&] Result<T, E>,
        [T: Into<Target>, E: Into<Error>],
        ReturnConverter { convert: |result| result.map(Into::into).map_err(Into::into), schema: || None }
    );
    define_probe!(
        FallibleData<T, E> for [&&] Result<T, E>,
        [T: Serialize + JsonSchema, E: Into<Error>, Target: FromData],
        ReturnConverter { convert: |result| Target::from_data(&result.map_err(Into::into)?), schema: build_output_schema::<T> }
    );
    define_probe!(PlainValue<T> for [&] T, [T: Into<Target>], ReturnConverter { convert: |value| Ok(value.into()), schema: || None });
    define_probe!(
        PlainData<T> for [] T,
        [T: Serialize + JsonSchema, Target: FromData],
        ReturnConverter { convert: |data| Target::from_data(&data), schema: build_output_schema::<T> }
    );
}
