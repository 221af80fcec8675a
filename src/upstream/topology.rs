//! Which nodes hold the data.

use super::Node;

#[derive(Clone, PartialEq)]
pub struct Topology {
    /// Never empty.
    primaries: Vec<Node>,
}

impl Topology {
    pub fn single(primary: Node) -> Self {
        Self { primaries: vec![primary] }
    }

    /// Each holds a part of the keys. What concerns all keys must visit them all.
    pub fn primaries(&self) -> &[Node] {
        &self.primaries
    }

    pub fn contains(&self, node: &Node) -> bool {
        self.primaries.contains(node)
    }

    /// The node for what any node can answer.
    pub fn home(&self) -> &Node {
        &self.primaries[0]
    }
}
