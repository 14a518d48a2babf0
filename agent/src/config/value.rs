//! The kinds of value that a config key can hold.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use url::Url;

use super::table::{Origin, Value};
use crate::duration;

pub trait FromValue: Sized {
    fn from_value(value: &Value, origin: &Origin) -> Result<Self, String>;
}

impl Value {
    /// A string that is not empty, without the spaces around it.
    pub fn text(&self) -> Result<&str, String> {
        match self {
            Value::Text(text) if text.trim().is_empty() => Err("must not be empty".into()),
            Value::Text(text) if text.contains(char::is_control) => {
                Err("must not hold control characters".into())
            }
            Value::Text(text) => Ok(text.trim()),
            _ => Err("must be a string in quotes".into()),
        }
    }

    pub fn parse<T: FromStr>(&self, expected: &str) -> Result<T, String> {
        let text = self.text()?;
        text.parse().map_err(|_| format!("{text:?} is not {expected}"))
    }
}

impl FromValue for String {
    fn from_value(value: &Value, _: &Origin) -> Result<Self, String> {
        value.text().map(str::to_owned)
    }
}

impl FromValue for bool {
    fn from_value(value: &Value, _: &Origin) -> Result<Self, String> {
        match value {
            Value::Boolean(flag) => Ok(*flag),
            _ => Err("must be true or false, without quotes".into()),
        }
    }
}

impl FromValue for u32 {
    fn from_value(value: &Value, _: &Origin) -> Result<Self, String> {
        let number = match value {
            Value::Integer { digits, radix } => u32::from_str_radix(digits, *radix).ok(),
            _ => None,
        };
        number.ok_or_else(|| "must be a whole number, not negative and without quotes".into())
    }
}

impl FromValue for PathBuf {
    fn from_value(value: &Value, origin: &Origin) -> Result<Self, String> {
        // Collecting the components drops `.` and doubled or final slashes.
        Ok(origin.resolve(value.text()?).components().collect())
    }
}

/// A file that the agent writes, in place of whatever has that name.
pub struct NewFile(pub PathBuf);

impl FromValue for NewFile {
    fn from_value(value: &Value, origin: &Origin) -> Result<Self, String> {
        match value.text()? {
            text if matches!(text.rsplit('/').next(), Some("" | "." | "..")) => {
                Err(format!("must name a file, and {text:?} is a directory"))
            }
            _ => PathBuf::from_value(value, origin).map(Self),
        }
    }
}

impl FromValue for Duration {
    fn from_value(value: &Value, _: &Origin) -> Result<Self, String> {
        duration::parse(value.text().map_err(|_| "must be a duration in quotes, such as \"30s\"")?)
    }
}

/// A duration that paces a loop or bounds a wait, and so cannot be zero.
pub struct Period(pub Duration);

impl FromValue for Period {
    fn from_value(value: &Value, origin: &Origin) -> Result<Self, String> {
        match Duration::from_value(value, origin)? {
            period if period < Duration::from_millis(10) => Err("must be at least 10ms".into()),
            period => Ok(Self(period)),
        }
    }
}

impl FromValue for Url {
    fn from_value(value: &Value, _: &Origin) -> Result<Self, String> {
        let url = Url::parse(value.text()?).map_err(|error| format!("is not a URL ({error})"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("must not hold a user name or a password".into());
        }
        Ok(url)
    }
}

/// An `http://` or `https://` URL.
pub struct HttpUrl(pub Url);

impl FromValue for HttpUrl {
    fn from_value(value: &Value, origin: &Origin) -> Result<Self, String> {
        match Url::from_value(value, origin)? {
            url if matches!(url.scheme(), "http" | "https") => Ok(Self(url)),
            _ => Err("must begin with http:// or https://".into()),
        }
    }
}

impl FromValue for IpAddr {
    fn from_value(value: &Value, _: &Origin) -> Result<Self, String> {
        value.parse("an IP address")
    }
}

impl FromValue for IpNet {
    fn from_value(value: &Value, _: &Origin) -> Result<Self, String> {
        match value.parse::<IpNet>("a prefix such as \"100.96.0.0/11\"")? {
            prefix if prefix == prefix.trunc() => Ok(prefix),
            prefix => Err(format!("{prefix} has host bits set; the prefix is {}", prefix.trunc())),
        }
    }
}

impl FromValue for SocketAddr {
    fn from_value(value: &Value, _: &Origin) -> Result<Self, String> {
        value.parse("an address and port such as \"127.0.0.1:9169\"")
    }
}

/// One value may stand for a list of one.
impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: &Value, origin: &Origin) -> Result<Self, String> {
        match value {
            Value::List(items) => items.iter().map(|item| T::from_value(item, origin)).collect(),
            single => Ok(vec![T::from_value(single, origin)?]),
        }
    }
}
