//! What an object is: its type and its class, under one id.

use super::bytes::{Cursor, Decoded, Malformed, Put};

/// A slot's type: the low five bits of its first word.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Type(pub u8);

#[rustfmt::skip]
const TYPE_NAMES: [&str; 32] = [
    "NONE", "OBJECT", "CLASS", "MODULE", "FLOAT", "STRING", "REGEXP", "ARRAY",
    "HASH", "STRUCT", "BIGNUM", "FILE", "DATA", "MATCH", "COMPLEX", "RATIONAL",
    "0x10", "NIL", "TRUE", "FALSE", "SYMBOL", "FIXNUM", "UNDEF", "0x17",
    "0x18", "0x19", "IMEMO", "NODE", "ICLASS", "ZOMBIE", "MOVED", "0x1f",
];

impl Type {
    pub const NONE: Type = Type(0);
    pub const OBJECT: Type = Type(1);
    pub const CLASS: Type = Type(2);
    pub const MODULE: Type = Type(3);
    pub const STRING: Type = Type(5);
    pub const ARRAY: Type = Type(7);
    pub const HASH: Type = Type(8);
    pub const DATA: Type = Type(12);
    pub const SYMBOL: Type = Type(20);
    pub const IMEMO: Type = Type(26);
    pub const ICLASS: Type = Type(28);
    pub const ZOMBIE: Type = Type(29);
    pub const MOVED: Type = Type(30);

    /// As `ObjectSpace.count_objects` names it, without `T_`.
    pub fn name(self) -> &'static str {
        TYPE_NAMES[usize::from(self.0 & 31)]
    }

    pub fn named(name: &str) -> Option<Type> {
        TYPE_NAMES.iter().position(|&known| known == name).map(|index| Type(index as u8))
    }
}

/// How to read a kind's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// Instances of the class of that name. It is empty while the class has none.
    Instance = 0,
    /// Objects that Ruby code cannot see. The name is the VM's word for an IMEMO, or empty.
    Internal = 1,
    /// Objects whose class could not be read.
    Unknown = 2,
}

/// Defines a kind. An id is never reused; a later record with the same id gives the class's name.
#[derive(Debug, Clone, PartialEq)]
pub struct KindRecord {
    pub id: u32,
    pub ty: Type,
    pub role: Role,
    pub name: Vec<u8>,
}

impl KindRecord {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.uint(self.id.into());
        out.extend([self.ty.0, self.role as u8]);
        out.bytes(&self.name);
    }

    pub fn decode(input: &mut Cursor) -> Decoded<KindRecord> {
        const ROLES: [Role; 3] = [Role::Instance, Role::Internal, Role::Unknown];
        Ok(KindRecord {
            id: input.u32()?,
            ty: Type(input.byte()? & 31),
            role: *ROLES.get(usize::from(input.byte()?)).ok_or(Malformed("a class has no known role"))?,
            name: input.bytes()?.to_vec(),
        })
    }

    /// The name under which objects of this kind are shown and counted.
    pub fn class_name(&self) -> String {
        let name = String::from_utf8_lossy(&self.name);
        match (self.role, name.is_empty()) {
            (Role::Instance, false) => name.into_owned(),
            (Role::Instance, true) => "(anonymous class)".into(),
            (Role::Internal, false) => format!("(internal {name})"),
            (Role::Internal, true) => format!("(internal {})", self.ty.name()),
            (Role::Unknown, _) => format!("(unknown {})", self.ty.name()),
        }
    }
}
