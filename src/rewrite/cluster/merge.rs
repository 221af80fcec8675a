//! One reply from the replies of several nodes. If any node fails, its error is the reply.

use indexmap::IndexSet;

use super::{Cursor, disguise};
use crate::resp::encode;
use crate::resp::frame::{self, elements};

#[derive(Clone, Debug, PartialEq)]
pub enum Merge {
    /// All say the same.
    First,
    /// This, whatever they say, errors too.
    Fixed(Vec<u8>),
    /// Of integers, or of each integer in an array.
    Sum,
    Min,
    /// The distinct elements of all arrays.
    Union,
    /// Any that is not nil.
    Any,
    /// It is enough that one succeeds, since only one node runs the script that is to be killed.
    AnySuccess,
    /// For each key of an MGET, the reply that has its value.
    Values(Vec<usize>),
    Page(Cursor),
    Info,
    Role,
}

impl Merge {
    pub fn apply(self, replies: &[Vec<u8>]) -> Vec<u8> {
        let malformed = || encode::error("ERR redfence: the nodes' replies do not fit together");
        let find = |wanted: fn(&[u8]) -> bool| replies.iter().find(|reply| wanted(reply));
        let merged = match self {
            Self::Fixed(reply) => Some(reply),
            Self::AnySuccess => {
                let telling = || find(|reply| !reply.starts_with(b"-NOTBUSY"));
                find(|reply| !frame::is_error(reply)).or_else(telling).or(replies.first()).cloned()
            }
            _ if let Some(error) = find(frame::is_error) => Some(error.clone()),
            Self::First => replies.first().cloned(),
            Self::Sum => combine(replies, i64::saturating_add),
            Self::Min => combine(replies, i64::min),
            Self::Union => {
                let distinct: IndexSet<_> =
                    replies.iter().flat_map(|reply| elements(reply)).collect();
                Some(encode::array(distinct.into_iter()))
            }
            Self::Any => {
                let found =
                    replies.iter().filter(|reply| frame::text(reply).is_some()).collect::<Vec<_>>();
                fastrand::choice(found).or(replies.first()).cloned()
            }
            Self::Values(sources) => {
                let mut values: Vec<_> = replies.iter().map(|reply| elements(reply)).collect();
                let in_order = sources.iter().map(|&source| values.get_mut(source)?.next());
                in_order.collect::<Option<Vec<_>>>().map(|values| encode::array(values.into_iter()))
            }
            Self::Page(cursor) => replies.first().and_then(|page| turn_page(cursor, page)),
            Self::Info => replies.first().and_then(|info| disguise::info(info)),
            Self::Role => Some(disguise::ROLE.to_vec()),
        };
        merged.unwrap_or_else(malformed)
    }
}

fn combine(replies: &[impl AsRef<[u8]>], operation: fn(i64, i64) -> i64) -> Option<Vec<u8>> {
    let first = replies.first()?.as_ref();
    let Some((header, _)) = frame::aggregate(first) else {
        let numbers = replies.iter().filter_map(|reply| frame::integer(reply.as_ref()));
        return Some(numbers.reduce(operation).map_or_else(|| first.to_vec(), encode::integer));
    };
    let mut columns: Vec<_> = replies.iter().map(|reply| elements(reply.as_ref())).collect();
    let mut out = header.to_vec();
    for _ in elements(first) {
        let row = columns.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>()?;
        out.extend(combine(&row, operation)?);
    }
    Some(out)
}

fn turn_page(cursor: Cursor, page: &[u8]) -> Option<Vec<u8>> {
    let (inner, keys) = frame::page(page)?;
    let inner = str::from_utf8(inner).ok()?.parse().ok()?;
    let mut next = Vec::new();
    encode::bulk(&mut next, cursor.next(inner)?.to_string().as_bytes());
    Some(encode::array([&next[..], keys].into_iter()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(merge: Merge, replies: &[&str]) -> String {
        let replies: Vec<_> =
            replies.iter().map(|reply| reply.replace(' ', "\r\n").into_bytes()).collect();
        String::from_utf8(merge.apply(&replies)).unwrap().replace("\r\n", " ")
    }

    #[test]
    fn values_come_back_in_the_order_of_their_keys() {
        assert_eq!(
            merged(Merge::Values(vec![0, 1, 0]), &["*2 $1 a _ ", "*1 $1 b "]),
            "*3 $1 a $1 b _ "
        );
    }

    #[test]
    fn integers_combine_wherever_they_stand() {
        assert_eq!(merged(Merge::Sum, &[":2 ", ":3 "]), ":5 ");
        assert_eq!(merged(Merge::Sum, &["*2 $1 c :1 ", "*2 $1 c :2 "]), "*2 $1 c :3 ");
        assert_eq!(merged(Merge::Min, &["*2 :1 :1 ", "*2 :0 :1 "]), "*2 :0 :1 ");
        assert!(merged(Merge::Sum, &["*2 :1 :1 ", "*1 :1 "]).contains("do not fit together"));
    }

    #[test]
    fn a_failed_node_is_never_left_out() {
        assert_eq!(merged(Merge::Sum, &[":2 ", "-BUSY "]), "-BUSY ");
        assert_eq!(merged(Merge::AnySuccess, &["-NOTBUSY ", "-UNKILLABLE "]), "-UNKILLABLE ");
        assert_eq!(merged(Merge::AnySuccess, &["-NOTBUSY ", "+OK "]), "+OK ");
    }
}
