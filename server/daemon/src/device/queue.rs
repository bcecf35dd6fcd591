//! Waiting work, taken in turns between clients.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

pub struct Queue<T> {
    /// The clients that have work, next turn first.
    turns: VecDeque<Arc<str>>,
    /// Never holds an empty line.
    lines: HashMap<Arc<str>, VecDeque<T>>,
    /// Whether the last in `turns` had the latest turn.
    last_was_served: bool,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { turns: VecDeque::new(), lines: HashMap::new(), last_was_served: false }
    }
}

impl<T> Queue<T> {
    /// A newcomer goes before the client that had the latest turn, and after all others.
    pub fn push(&mut self, client: Arc<str>, item: T) {
        let line = self.lines.entry(client.clone()).or_default();
        if line.is_empty() {
            self.turns.insert(self.turns.len() - usize::from(self.last_was_served), client);
        }
        line.push_back(item);
    }

    /// The item whose turn it is.
    pub fn peek(&self) -> Option<&T> {
        self.lines.get(self.turns.front()?)?.front()
    }

    /// Takes the oldest item of the first client for which that `fits`, and sends the client to
    /// the back. Clients that were passed over keep their places.
    pub fn take(&mut self, fits: impl Fn(&T) -> bool) -> Option<T> {
        let first = |client| self.lines.get(client).and_then(VecDeque::front);
        let place = self.turns.iter().position(|client| first(client).is_some_and(&fits))?;
        let client = self.turns.remove(place)?;
        let line = self.lines.get_mut(&client)?;
        let item = line.pop_front();
        self.last_was_served = !line.is_empty();
        if line.is_empty() {
            self.lines.remove(&client);
        } else {
            self.turns.push_back(client);
        }
        item
    }

    /// Takes every item that `matches`, wherever it stands.
    pub fn extract(&mut self, matches: impl Fn(&T) -> bool) -> Vec<T> {
        let mut taken = Vec::new();
        self.lines.retain(|_, line| {
            let (found, rest): (VecDeque<T>, _) = line.drain(..).partition(&matches);
            taken.extend(found);
            *line = rest;
            !line.is_empty()
        });
        self.last_was_served &= self.turns.back().is_some_and(|last| self.lines.contains_key(last));
        self.turns.retain(|client| self.lines.contains_key(client));
        taken
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.lines.values().flatten()
    }

    pub fn drain(&mut self) -> impl Iterator<Item = T> {
        self.turns.clear();
        self.last_was_served = false;
        self.lines.drain().flat_map(|(_, line)| line)
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    fn queue(items: &[&'static str]) -> Queue<&'static str> {
        let mut queue = Queue::default();
        items.iter().for_each(|item| queue.push(item[..1].into(), *item));
        queue
    }

    #[test]
    fn clients_take_turns_and_keep_their_own_order() {
        let mut queue = queue(&["a1", "a2", "a3", "b1", "c1", "c2"]);
        let order: Vec<_> = iter::from_fn(|| queue.take(|_| true)).collect();
        assert_eq!(order, ["a1", "b1", "c1", "a2", "c2", "a3"]);
    }

    #[test]
    fn newcomers_overtake_a_busy_client_once_a_turn() {
        let mut queue = queue(&["a1", "a2", "a3"]);
        let order = ["b1", "c1", "d1", "e1"].map(|newcomer| {
            let taken = queue.take(|_| true).unwrap();
            queue.push(newcomer[..1].into(), newcomer);
            taken
        });
        assert_eq!(order, ["a1", "b1", "a2", "c1"]);
    }

    #[test]
    fn a_client_that_is_passed_over_is_next() {
        let mut queue = queue(&["a1", "b1", "b2"]);
        assert_eq!(queue.take(|item| item.starts_with('b')), Some("b1"));
        assert_eq!(queue.peek(), Some(&"a1"));
    }
}
