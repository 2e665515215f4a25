//! One entry of `spec.ports`.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::{Deserializer, Error, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Serialize};

use super::json::{Fields, Text, Unknown, deserialize_fields};
use crate::text::{printable, quoted};

/// As in the API, an empty string and 0 mean absent.
#[derive(Clone, Debug, Default)]
pub struct Port<'a> {
    pub name: Text<'a>,
    pub protocol: Text<'a>,
    pub port: i32,
    pub target: Target<'a>,
    pub node_port: i32,
    pub app_protocol: Option<Text<'a>>,
    pub unknown: Unknown<'a>,
    /// Whether `target` was absent until the defaults were applied.
    pub target_defaulted: bool,
    /// The port's index in the JSON, unless portkeeper put it there.
    pub origin: Option<u32>,
    pub filled: Filled,
}

/// Which parts of a port are portkeeper's and not the author's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Filled {
    pub port: Mark,
    pub target: Mark,
    pub app_protocol: Mark,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mark {
    #[default]
    Author,
    /// portkeeper filled it once, but this request may have typed the same value.
    Uncertain,
    Ours,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Transport {
    Sctp,
    #[default]
    Tcp,
    Udp,
    #[serde(skip)]
    Invalid,
}

impl Transport {
    pub fn named(name: &str) -> Self {
        match name {
            "TCP" | "" => Self::Tcp,
            "UDP" => Self::Udp,
            "SCTP" => Self::Sctp,
            _ => Self::Invalid,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "TCP",
            Self::Udp => "UDP",
            Self::Sctp => "SCTP",
            Self::Invalid => "invalid",
        }
    }
}

/// What identifies a port within a Service, written `53/UDP`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub struct PortKey {
    pub port: i32,
    #[serde(default)]
    pub protocol: Transport,
}

impl PortKey {
    /// `dns (53/UDP)`, or without a name `53/UDP`.
    pub fn with_name(self, name: &str) -> impl fmt::Display {
        fmt::from_fn(move |f| match name {
            "" => write!(f, "{self}"),
            name => write!(f, "{} ({self})", printable(name)),
        })
    }

    /// A port name made from the number: `53`, or `53-udp`.
    pub fn as_name(self) -> String {
        match self.protocol {
            Transport::Tcp => self.port.to_string(),
            other => format!("{}-{}", self.port, other.name().to_lowercase()),
        }
    }
}

impl fmt::Display for PortKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.port, self.protocol.name())
    }
}

impl FromStr for PortKey {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (number, protocol) = text.split_once('/').unwrap_or((text, "TCP"));
        match (number.trim().parse::<u16>(), Transport::named(protocol.trim())) {
            (Err(_) | Ok(0), _) | (_, Transport::Invalid) => Err(()),
            (Ok(port), protocol) => Ok(Self { port: port.into(), protocol }),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum Target<'a> {
    Number(i32),
    Name(Text<'a>),
}

impl Target<'_> {
    pub fn is_absent(&self) -> bool {
        *self == Self::Number(0)
    }

    pub fn to_static(&self) -> Target<'static> {
        match self {
            Self::Number(number) => Target::Number(*number),
            Self::Name(name) => Target::Name(name.to_static()),
        }
    }
}

impl Default for Target<'_> {
    fn default() -> Self {
        Self::Number(0)
    }
}

impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => quoted(name).fmt(f),
        }
    }
}

impl Port<'_> {
    pub fn transport(&self) -> Transport {
        Transport::named(&self.protocol)
    }

    pub fn key(&self) -> PortKey {
        PortKey { port: self.port, protocol: self.transport() }
    }

    /// Whether clients or pods use this number.
    pub fn has_number(&self, number: i32) -> bool {
        self.port == number || self.target == Target::Number(number)
    }
}

impl fmt::Display for Port<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key().with_name(&self.name).fmt(f)
    }
}

impl<'de: 'a, 'a> Fields<'de> for Port<'a> {
    fn read<M: MapAccess<'de>>(&mut self, key: Text<'de>, map: &mut M) -> Result<(), M::Error> {
        match &*key {
            "name" => self.name = map.next_value()?,
            "protocol" => self.protocol = map.next_value()?,
            "port" => self.port = map.next_value::<Number>()?.0,
            "targetPort" => self.target = map.next_value()?,
            "nodePort" => self.node_port = map.next_value::<Number>()?.0,
            "appProtocol" => self.app_protocol = map.next_value()?,
            _ => self.unknown.read(key, map)?,
        }
        Ok(())
    }

    fn finish(&mut self) {
        self.unknown.sort();
    }
}

deserialize_fields!(Port);

/// A port number; 0 when absent.
pub(super) struct Number(pub i32);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.deserialize_any(TargetVisitor { names: false })? {
            Target::Number(number) => Ok(Self(number)),
            Target::Name(_) => Ok(Self(0)),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Target<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TargetVisitor { names: true })
    }
}

struct TargetVisitor {
    names: bool,
}

impl TargetVisitor {
    fn name<'de, E: Error>(self, name: Text<'de>) -> Result<Target<'de>, E> {
        match &*name {
            _ if !self.names => Err(E::invalid_type(Unexpected::Str(&name), &self)),
            "" => Ok(Target::default()),
            _ => Ok(Target::Name(name)),
        }
    }
}

impl<'de> Visitor<'de> for TargetVisitor {
    type Value = Target<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.names { "a port number or name" } else { "a port number" })
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
        let too_large = |_| E::invalid_value(Unexpected::Signed(number), &self);
        number.try_into().map(Target::Number).map_err(too_large)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_i64(number.try_into().unwrap_or(i64::MAX))
    }

    fn visit_borrowed_str<E: Error>(self, name: &'de str) -> Result<Self::Value, E> {
        self.name(name.into())
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<Self::Value, E> {
        self.name(name.to_owned().into())
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Target::default())
    }
}
