//! Reads JSON whose shape a user may have got wrong.

use serde_json::Value;

/// Returns the items of a list. Anything else has none.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Returns the values of an object. Anything else has none.
pub fn values(object: &Value) -> impl Iterator<Item = &Value> {
    object
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values())
}

/// Returns a string, the strings of a list, or the keys of an object.
pub fn strings(value: &Value) -> impl Iterator<Item = &str> {
    let keys = value
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys());
    let listed = items(value).filter_map(Value::as_str);
    value
        .as_str()
        .into_iter()
        .chain(listed)
        .chain(keys.map(String::as_str))
}
