//! Puts students who get the very same push into one call.

use std::collections::HashMap;
use std::hash::Hash;

/// Recipients in one call: the lower of the two limits that OneSignal has published.
pub const MAX_RECIPIENTS: usize = 2000;

/// Groups members by equal content, in order of first appearance, at most `size` to a group.
pub fn by_content<C: Clone + Eq + Hash, M>(
    items: impl IntoIterator<Item = (C, M)>,
    size: usize,
) -> Vec<(C, Vec<M>)> {
    let mut groups: Vec<(C, Vec<M>)> = Vec::new();
    let mut open: HashMap<C, usize> = HashMap::new();
    for (content, member) in items {
        match open.get(&content) {
            Some(&index) if groups[index].1.len() < size => groups[index].1.push(member),
            _ => {
                open.insert(content.clone(), groups.len());
                groups.push((content, vec![member]));
            }
        }
    }
    groups
}
