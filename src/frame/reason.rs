//! Why a line is not a frame.

macro_rules! reasons {
    ($($name:ident $code:literal $message:literal,)*) => {
        /// A closed set, so that it can label a metric.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason { $($name),* }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn code(self) -> &'static str {
                match self { $(Self::$name => $code),* }
            }

            pub fn message(self) -> &'static str {
                match self { $(Self::$name => $message),* }
            }
        }
    };
}

reasons! {
    TooLong "too_long" "the line is longer than 64 KiB",
    TooFewFields "too_few_fields" "expected id, time and value, separated by comma, semicolon or tab",
    TooManyFields "too_many_fields" "more than three fields; a decimal comma needs quotes or another separator",
    Id "bad_id" "an id begins with a letter or digit and is at most 80 bytes of UTF-8 with no control character, separator or quote",
    Time "bad_time" "the time is not a date and time of day such as 2013-04-26T21:36:52, nor Unix seconds or milliseconds",
    DateOrder "date_order" "the date does not begin with its year; set date_order to \"dmy\" or \"mdy\"",
    ShortYear "short_year" "the year needs four digits",
    TooOld "too_old" "the time is before the setting earliest_date; check the sender's clock",
    TooNew "too_new" "the time is further ahead than the setting max_ahead; check the sender's clock",
    Forbidden "forbidden" "the sender's credentials do not allow this source",
    Unknown "unknown_source" "the id is not in sources_file and does not fit source_pattern",
    Value "bad_value" "the value is not a decimal number",
}
