//! `--methods`: which methods the method probes fire for.

/// Alternatives between commas, in which `*` stands for any text.
pub struct Pattern(Vec<String>);

impl Pattern {
    pub fn new(text: &str) -> Pattern {
        Pattern(text.split(',').map(|alternative| alternative.trim().to_owned()).collect())
    }

    /// Whether an alternative fits a name such as `Shop#price` or `Shop.open`, or either half of it.
    pub fn allows(&self, method: &str) -> bool {
        let (owner, name) = method.split_once(['#', '.']).unwrap_or((method, method));
        self.0.iter().any(|alternative| [method, owner, name].into_iter().any(|text| fits(alternative, text)))
    }
}

fn fits(pattern: &str, text: &str) -> bool {
    let Some((before, last)) = pattern.rsplit_once('*') else { return pattern == text };
    let mut pieces = before.split('*');
    let rest = pieces.next().and_then(|first| text.strip_prefix(first));
    let rest = rest.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)));
    rest.is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    #[test]
    fn fits_a_whole_name_its_class_or_its_method() {
        let names = ["Shop#price", "Shop.open", "Shop::Cart#empty?", "Workshop#open", "helper"];
        for (pattern, expected) in [
            ("*", "Shop#price Shop.open Shop::Cart#empty? Workshop#open helper"),
            ("Shop", "Shop#price Shop.open"),
            ("Shop#*", "Shop#price"),
            ("Shop.*", "Shop.open"),
            ("Shop*", "Shop#price Shop.open Shop::Cart#empty?"),
            ("open", "Shop.open Workshop#open"),
            ("*#empty?, help*", "Shop::Cart#empty? helper"),
            ("*op*op*", "Shop.open Workshop#open"),
            ("Shop*hop", ""),
            ("Sho", ""),
        ] {
            let allowed: Vec<_> = names.into_iter().filter(|name| super::Pattern::new(pattern).allows(name)).collect();
            assert_eq!(allowed.join(" "), expected, "{pattern}");
        }
    }
}
