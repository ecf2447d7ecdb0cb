//! A plugin with ten tools, of which the benchmark loads a thousand variants.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

/// The benchmark overwrites this id in the built file, which gives each variant a different digest.
static VARIANT_ID: [u8; 16] = *b"variant-00000000";

static CALL_COUNT: AtomicU32 = AtomicU32::new(0);

/// Returns the id of this variant.
#[toolpen::tool]
fn get_variant_id() -> String {
    String::from_utf8_lossy(black_box(&VARIANT_ID)).into()
}

/// Returns how many times this instance has run this tool.
#[toolpen::tool]
fn count_calls() -> u32 {
    CALL_COUNT.fetch_add(1, Ordering::Relaxed) + 1
}

macro_rules! define_echo_tools {
    ($($name:ident)*) => {$(
        /// Returns the text that it is given.
        #[toolpen::tool]
        fn $name(text: String) -> String {
            text
        }
    )*};
}

define_echo_tools!(echo echo_2 echo_3 echo_4 echo_5 echo_6 echo_7 echo_8);
