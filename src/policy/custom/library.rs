//! Kubernetes' own CEL functions for lists, regular expressions and URLs.
//! The crate `kube-cel` has them too, but for an older `cel`.

use std::cmp::Ordering;
use std::collections::HashMap;

use cel::common::functions::Function;
use cel::common::types::{DYN_TYPE, INT_TYPE, LIST_TYPE, MAP_TYPE, STRING_TYPE, Type};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, Value};
use hyper::Uri;
use percent_encoding::percent_decode_str;
use regex::Regex;

/// A URL is a map with its text under this key.
const URL: &str = "@url";

type Outcome = Result<Value, String>;

/// Declares each function once: its name, its receiver and arguments, and what it makes of their values.
macro_rules! overloads {
    ($($name:literal $receiver:expr, [$($argument:expr),*], $body:expr;)*) => {
        fn overloads() -> Vec<(&'static str, Option<Type>, Vec<Type>, Function)> {
            vec![$(($name, $receiver, vec![$($argument),*], |arguments| call($name, &arguments, $body))),*]
        }
    };
}

overloads! {
    "isSorted" Some(LIST_TYPE), [], |values| {
        let order: Result<Vec<_>, _> = list(values)?.windows(2).map(|pair| compare(&pair[0], &pair[1])).collect();
        Ok(order?.into_iter().all(Ordering::is_le).into())
    };
    "sum" Some(LIST_TYPE), [], |values| {
        let Some((first, rest)) = list(values)?.split_first() else { return Ok(Value::Int(0)) };
        rest.iter().try_fold(first.clone(), |sum, item| sum + item.clone()).map_err(|error| error.to_string())
    };
    "min" Some(LIST_TYPE), [], |values| extreme(values, Ordering::Less);
    "max" Some(LIST_TYPE), [], |values| extreme(values, Ordering::Greater);
    "indexOf" Some(LIST_TYPE), [DYN_TYPE], |values| Ok(index(list(values)?.iter().position(|item| Some(item) == values.get(1))));
    "lastIndexOf" Some(LIST_TYPE), [DYN_TYPE], |values| Ok(index(list(values)?.iter().rposition(|item| Some(item) == values.get(1))));
    "find" Some(STRING_TYPE), [STRING_TYPE], |values| Ok(regex(values)?.find(text(values, 0)?).map_or("", |found| found.as_str()).into());
    "findAll" Some(STRING_TYPE), [STRING_TYPE], find_all;
    "findAll" Some(STRING_TYPE), [STRING_TYPE, INT_TYPE], find_all;
    "isURL" None, [STRING_TYPE], |values| Ok(parse_url(text(values, 0)?).is_ok().into());
    "url" None, [STRING_TYPE], |values| {
        let text = text(values, 0)?;
        parse_url(text).map(|_| HashMap::from([(URL, text)]).into())
    };
    "getScheme" Some(MAP_TYPE), [], |values| Ok(url(values)?.scheme_str().unwrap_or_default().into());
    "getHost" Some(MAP_TYPE), [], |values| {
        Ok(url(values)?.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default().into())
    };
    "getHostname" Some(MAP_TYPE), [], |values| Ok(url(values)?.host().unwrap_or_default().trim_matches(['[', ']']).into());
    "getPort" Some(MAP_TYPE), [], |values| Ok(url(values)?.port().map_or_default(|port| port.to_string()).into());
    "getEscapedPath" Some(MAP_TYPE), [], escaped_path;
    "getQuery" Some(MAP_TYPE), [], query;
}

pub fn kubernetes(env: &mut Env) -> Result<(), DeclarationError> {
    overloads().into_iter().try_for_each(|(name, receiver, arguments, function)| {
        let id = format!("kubernetes.{name}.{}", arguments.len());
        match receiver {
            Some(receiver) => env.add_member_overload(name, &id, receiver, arguments, function),
            None => env.add_overload(name, &id, arguments, function),
        }
    })
}

pub fn names<'n>() -> impl Iterator<Item = &'n str> {
    overloads().into_iter().map(|(name, ..)| name)
}

fn call<'b, 'v>(
    name: &str,
    arguments: &[CowVal<'b, 'v>],
    body: fn(&[Value]) -> Outcome,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let values = arguments.iter().map(|argument| Value::try_from(argument.as_ref())).collect::<Result<Vec<_>, _>>()?;
    let result = body(&values).map_err(|problem| ExecutionError::function_error(name, problem))?;
    Ok(CowVal::Owned(Box::<dyn Val>::try_from(result)?))
}

fn list(values: &[Value]) -> Result<&[Value], String> {
    if let Some(Value::List(items)) = values.first() { Ok(items) } else { Err("not a list".into()) }
}

fn text(values: &[Value], index: usize) -> Result<&str, String> {
    if let Some(Value::String(text)) = values.get(index) { Ok(text) } else { Err("not a string".into()) }
}

fn index(found: Option<usize>) -> Value {
    Value::Int(found.map_or(-1, |index| index as i64))
}

fn compare(a: &Value, b: &Value) -> Result<Ordering, String> {
    a.partial_cmp(b).ok_or_else(|| "the items can't be compared".into())
}

fn extreme(values: &[Value], wanted: Ordering) -> Outcome {
    let (first, rest) = list(values)?.split_first().ok_or("the list is empty")?;
    rest.iter().try_fold(first, |best, item| Ok(if compare(item, best)? == wanted { item } else { best })).cloned()
}

fn regex(values: &[Value]) -> Result<Regex, String> {
    Regex::new(text(values, 1)?).map_err(|_| "not a regular expression".into())
}

fn find_all(values: &[Value]) -> Outcome {
    let limit = if let Some(Value::Int(limit @ 0..)) = values.get(2) { *limit as usize } else { usize::MAX };
    Ok(regex(values)?.find_iter(text(values, 0)?).take(limit).map(|found| found.as_str()).collect::<Vec<_>>().into())
}

/// As in Kubernetes, it is absolute or a path from the root, and may hold spaces.
fn parse_url(text: &str) -> Result<Uri, String> {
    const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b' ');
    let url = percent_encoding::utf8_percent_encode(text, ESCAPED).to_string().parse::<Uri>().ok();
    url.filter(|url| url.scheme().is_some() || text.starts_with('/')).ok_or_else(|| "not a URL".into())
}

fn url_text(values: &[Value]) -> Result<&str, String> {
    let Some(Value::Map(map)) = values.first() else { return Err("not a URL".into()) };
    if let Some(Value::String(text)) = map.map.get(&cel::objects::Key::from(URL)) {
        Ok(text)
    } else {
        Err("not a URL".into())
    }
}

fn url(values: &[Value]) -> Result<Uri, String> {
    parse_url(url_text(values)?)
}

fn escaped_path(values: &[Value]) -> Outcome {
    // `Uri` gives an absent path as `/`.
    let text = url_text(values)?.split(['?', '#']).next().unwrap_or_default();
    let has_path = text.split_once("://").is_none_or(|(_, rest)| rest.contains('/'));
    Ok(if has_path { url(values)?.path().into() } else { "".into() })
}

fn query(values: &[Value]) -> Outcome {
    let decode = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    let mut query: HashMap<String, Vec<String>> = HashMap::new();
    for pair in url(values)?.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        query.entry(decode(key)).or_default().push(decode(value));
    }
    Ok(query.into())
}
