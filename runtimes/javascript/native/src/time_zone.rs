//! The IANA time zone database, for `Date` and `Intl.DateTimeFormat`.

use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_long};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rquickjs::prelude::List;
use rquickjs::{Ctx, Function, Object};

thread_local! {
    static LOCAL_TIME_ZONE: RefCell<TimeZone> = const { RefCell::new(TimeZone::UTC) };
}

pub fn install<'js>(ctx: &Ctx<'js>, exports: &Object<'js>) -> rquickjs::Result<()> {
    exports.set("setLocalTimeZone", Function::new(ctx.clone(), set_local_time_zone)?)?;
    exports.set("listTimeZones", Function::new(ctx.clone(), list_time_zones)?)?;
    exports.set("listTransitions", Function::new(ctx.clone(), list_transitions)?)
}

/// Sets the zone of `Date` and returns its IANA name. An unknown `name` selects UTC, as in Node.
fn set_local_time_zone(name: String) -> String {
    let zone = TimeZone::get(&name).unwrap_or(TimeZone::UTC);
    let iana_name = zone.iana_name().unwrap_or("UTC").to_owned();
    LOCAL_TIME_ZONE.set(zone);
    iana_name
}

fn list_time_zones() -> Vec<String> {
    jiff::tz::db().available().map(|name| name.to_string()).collect()
}

type OffsetTransition = List<(f64, String, i32, bool)>;

/// Returns `[start in seconds, abbreviation, offset in seconds, is DST]` for each period that starts before `end`.
fn list_transitions(name: String, end_seconds: f64) -> Option<Vec<OffsetTransition>> {
    let zone = TimeZone::get(&name).ok()?;
    let first = zone.to_offset_info(Timestamp::MIN);
    let first = (f64::NEG_INFINITY, first.abbreviation().to_owned(), first.offset().seconds(), first.dst().is_dst());
    let following = zone.following(Timestamp::MIN).map(|transition| {
        let start = transition.timestamp().as_second() as f64;
        (start, transition.abbreviation().to_owned(), transition.offset().seconds(), transition.dst().is_dst())
    });
    Some([first].into_iter().chain(following).take_while(|period| period.0 < end_seconds).map(List).collect())
}

/// wasi-libc's `struct tm`.
#[repr(C)]
pub struct BrokenDownTime {
    second: c_int,
    minute: c_int,
    hour: c_int,
    day: c_int,
    months_since_january: c_int,
    years_since_1900: c_int,
    days_since_sunday: c_int,
    days_since_january_1: c_int,
    is_dst: c_int,
    offset_seconds: c_long,
    abbreviation: *const c_char,
    nanosecond: c_int,
}

/// Replaces wasi-libc's function, which knows only UTC. QuickJS and SQLite call it for local time.
///
/// # Safety
///
/// `seconds` must be readable and `result` writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn localtime_r(seconds: *const i64, result: *mut BrokenDownTime) -> *mut BrokenDownTime {
    // SAFETY: The caller guarantees that `seconds` is readable.
    let seconds = unsafe { *seconds }.clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    let timestamp = Timestamp::from_second(seconds).unwrap_or_default();
    let (offset, is_dst) = LOCAL_TIME_ZONE.with_borrow(|zone| {
        let info = zone.to_offset_info(timestamp);
        (info.offset(), info.dst().is_dst())
    });
    let local = offset.to_datetime(timestamp);
    let time = BrokenDownTime {
        second: local.second().into(),
        minute: local.minute().into(),
        hour: local.hour().into(),
        day: local.day().into(),
        months_since_january: c_int::from(local.month()) - 1,
        years_since_1900: c_int::from(local.year()) - 1900,
        days_since_sunday: local.weekday().to_sunday_zero_offset().into(),
        days_since_january_1: c_int::from(local.day_of_year()) - 1,
        is_dst: is_dst.into(),
        offset_seconds: offset.seconds(),
        abbreviation: c"".as_ptr(),
        nanosecond: 0,
    };
    // SAFETY: The caller guarantees that `result` is writable.
    unsafe { result.write(time) };
    result
}
