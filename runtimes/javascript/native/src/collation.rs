//! Locale-aware string comparison, for `Intl.Collator` and `String.prototype.localeCompare`.

use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, Strength};
use icu_collator::{CollatorBorrowed, CollatorPreferences};
use icu_locale_core::Locale;
use rquickjs::class::Trace;
use rquickjs::{Class, Ctx, Exception, JsLifetime, Object};

pub fn install<'js>(_ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    Class::<Collator>::define(exports)
}

#[derive(Trace, JsLifetime)]
#[rquickjs::class]
pub struct Collator {
    #[qjs(skip_trace)]
    collator: CollatorBorrowed<'static>,
}

#[rquickjs::methods(rename_all = "camelCase")]
impl Collator {
    /// `locale` carries the `co`, `kf` and `kn` options as Unicode extensions.
    #[qjs(constructor)]
    pub fn new(ctx: Ctx<'_>, locale: String, sensitivity: String, ignores_punctuation: bool) -> rquickjs::Result<Self> {
        let throw_locale_error = || Exception::throw_range(&ctx, "Incorrect locale information provided");
        let preferences = CollatorPreferences::from(locale.parse::<Locale>().map_err(|_| throw_locale_error())?);
        let mut options = CollatorOptions::default();
        options.strength = Some(match sensitivity.as_str() {
            "base" | "case" => Strength::Primary,
            "accent" => Strength::Secondary,
            _ => Strength::Tertiary,
        });
        options.case_level = (sensitivity == "case").then_some(CaseLevel::On);
        options.alternate_handling = ignores_punctuation.then_some(AlternateHandling::Shifted);
        Ok(Self { collator: CollatorBorrowed::try_new(preferences, options).map_err(|_| throw_locale_error())? })
    }

    pub fn compare(&self, left: String, right: String) -> i32 {
        self.collator.compare(&left, &right) as i32
    }
}
