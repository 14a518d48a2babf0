//! As much of protobuf as etcd's and Kubernetes' stored messages need. It can read the start of a message.

pub enum Field<'a> {
    Number(u64),
    /// A string or a message. Only its start, if the input ends within it.
    Bytes(&'a [u8]),
}

/// The fields of a message, with their numbers.
pub struct Fields<'a> {
    head: &'a [u8],
    /// How many bytes of the message come after `head`.
    unseen: usize,
    is_damaged: bool,
}

impl<'a> Fields<'a> {
    /// For a message of `length` bytes that begins with `head`.
    pub fn of_head(head: &'a [u8], length: usize) -> Self {
        Self { head, unseen: length.saturating_sub(head.len()), is_damaged: false }
    }

    /// Whether the fields ended at something that is not one.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    /// The string or message with this number.
    pub fn bytes(mut self, wanted: u64) -> Option<&'a [u8]> {
        self.find_map(|(number, field)| match field {
            Field::Bytes(bytes) if number == wanted => Some(bytes),
            _ => None,
        })
    }

    fn field(&mut self) -> Option<(u64, Field<'a>)> {
        let (tag, number) = (self.varint()?, self.varint()?);
        let field = match tag & 7 {
            0 => Field::Number(number),
            2 if number <= (self.head.len() + self.unseen) as u64 => {
                Field::Bytes(self.head.split_off(..self.head.len().min(number as usize))?)
            }
            // Neither etcd nor Kubernetes has fields of fixed width.
            _ => return None,
        };
        Some((tag >> 3, field))
    }

    fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in 0..10 {
            let byte = *self.head.split_off_first()?;
            value |= u64::from(byte & 0x7f) << (7 * shift);
            if byte & 0x80 == 0 {
                return Some(value);
            }
        }
        None
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (u64, Field<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        if self.head.is_empty() || self.is_damaged {
            return None;
        }
        let field = self.field();
        self.is_damaged = field.is_none() && (self.unseen == 0 || !self.head.is_empty());
        field
    }
}
