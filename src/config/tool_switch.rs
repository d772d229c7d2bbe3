//! Switches one of a server's tools off or on, by editing the server's `deny` and `allow` lists.

use serde_json::Value;

use super::dialect::{ALLOW_KEYS, DENY_KEYS};
use super::document::{Place, child_place};
use super::edit::{Draft, EditError};
use super::patch::ListChange;
use super::server::Rule;
use crate::base::ToolId;

impl Draft {
    /// Switches a server, or a tool that is written `SERVER::TOOL`, on or off.
    pub fn switch(&mut self, target: &str, is_on: bool) -> Result<(), EditError> {
        match ToolId::split(target) {
            None => self.set_disabled(target, !is_on),
            Some((server, tool)) if is_on => self.enable_tool(server, tool),
            Some((server, tool)) => self.disable_tool(server, tool),
        }
    }

    fn disable_tool(&mut self, server: &str, tool: &str) -> Result<(), EditError> {
        if self.list_against(server, tool)? == Some(Rule::Deny) {
            return Ok(());
        }
        let place = self.list_to_extend(server, "deny", DENY_KEYS)?;
        self.change_list(&place, ListChange::Add(globset::escape(tool)))
    }

    /// Takes a tool's name off `deny`, and adds it to an `allow` list that lacks it. A pattern is
    /// never removed, since that would switch other tools on too.
    fn enable_tool(&mut self, server: &str, tool: &str) -> Result<(), EditError> {
        let name = globset::escape(tool);
        let id = ToolId::new(server, &name);
        for place in self.lists(server, "deny", DENY_KEYS)? {
            for spelling in [name.as_str(), id.as_str()] {
                self.change_list(&place, ListChange::Remove(spelling.to_owned()))?;
            }
        }
        if self.list_against(server, tool)? == Some(Rule::Allow) {
            let place = self.list_to_extend(server, "allow", ALLOW_KEYS)?;
            self.change_list(&place, ListChange::Add(name))?;
        }
        match self.list_against(server, tool)? {
            None => Ok(()),
            Some(rule) => Err(EditError::KeptOff {
                id: ToolId::new(server, tool),
                rule,
            }),
        }
    }

    /// Returns the list that withholds a tool, if one does.
    fn list_against(&self, server: &str, tool: &str) -> Result<Option<Rule>, EditError> {
        match self.config()?.entry_named(server) {
            Some(found) => Ok(found.rule_against(tool, true)),
            None => Err(EditError::Missing(server.to_owned())),
        }
    }

    /// Finds the lists that a server's entry has under our `key` or another client's name for it.
    fn lists(&self, server: &str, key: &str, aliases: [&str; 3]) -> Result<Vec<Place>, EditError> {
        let entry = self.place_of(server)?;
        let document = self.document();
        let places = [key].into_iter().chain(aliases);
        Ok(places
            .map(|key| child_place(&entry, key))
            .filter(|place| document.get(place).is_some_and(Value::is_array))
            .collect())
    }

    /// Returns the place of the first such list, which is made if there is none.
    fn list_to_extend(
        &mut self,
        server: &str,
        key: &str,
        aliases: [&str; 3],
    ) -> Result<Place, EditError> {
        if let Some(place) = self.lists(server, key, aliases)?.into_iter().next() {
            return Ok(place);
        }
        let place = child_place(&self.place_of(server)?, key);
        self.put(&place, Some(&Value::Array(Vec::new())))?;
        Ok(place)
    }
}
