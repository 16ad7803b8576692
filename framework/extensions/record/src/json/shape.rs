//! Inferring a schema from JSON.

use std::sync::Arc;

use foldhash::HashMap;

use super::lexer::{Lexer, Token};
use crate::limits::MOST_FIELDS;
use crate::model::Scalars;
use crate::window::Stop;
use crate::{DataType, Field, Formats, Schema, Text};

/// All that one place in the records has held.
#[derive(Default)]
struct Shape {
    scalars: Scalars,
    has_nulls: bool,
    items: Option<Box<Shape>>,
    members: Option<Members>,
}

#[derive(Default)]
pub(super) struct Members {
    shapes: Vec<(Text, Shape)>,
    positions: HashMap<Text, usize>,
}

pub(super) struct Inference<'a> {
    formats: &'a Formats,
    fields: usize,
}

impl<'a> Inference<'a> {
    pub(super) fn new(formats: &'a Formats) -> Self {
        Self { formats, fields: 0 }
    }

    /// Adds an object whose bracket has been read. Adding it again changes nothing.
    pub(super) fn object(
        &mut self,
        lexer: &mut Lexer<'_>,
        members: &mut Members,
    ) -> Result<(), Stop> {
        let mut at = 0;
        while let Some(name) = lexer.member()? {
            if members.shapes.get(at).is_none_or(|(known, _)| *known != *name) {
                at = members.positions.get(&*name).copied().unwrap_or(members.shapes.len());
            }
            if at == members.shapes.len() {
                // A long name counts as several, so that names cannot fill the memory.
                self.fields += 1 + name.len() / 256;
                if self.fields > MOST_FIELDS {
                    let cause =
                        format!("the records have more than {MOST_FIELDS} different fields");
                    return Err(
                        lexer.fault(cause + "; give a schema, with a map for names that vary")
                    );
                }
                members.positions.insert((*name).into(), at);
                members.shapes.push((name.into(), Shape::default()));
            }
            self.value(lexer, &mut members.shapes[at].1)?;
            at += 1;
        }
        Ok(())
    }

    #[inline]
    fn value(&mut self, lexer: &mut Lexer<'_>, shape: &mut Shape) -> Result<(), Stop> {
        match lexer.token()? {
            Token::Null => shape.has_nulls = true,
            Token::Boolean(_) => shape.scalars.has_booleans = true,
            Token::Number(text, syntax) => shape.scalars.add_number(text, syntax),
            Token::String(text) => shape.scalars.add_string(&text, self.formats),
            Token::Array => self.array(lexer, shape.items.get_or_insert_default())?,
            Token::Object => self.object(lexer, shape.members.get_or_insert_default())?,
        }
        Ok(())
    }

    fn array(&mut self, lexer: &mut Lexer<'_>, items: &mut Shape) -> Result<(), Stop> {
        while lexer.element()? {
            self.value(lexer, items)?;
        }
        Ok(())
    }
}

impl Members {
    pub(super) fn fields(self) -> Vec<Field> {
        let field = |(name, shape): (Text, Shape)| {
            let data_type = Shape { has_nulls: true, ..shape }.data_type();
            Field { name, data_type, default: None, aliases: Vec::new() }
        };
        self.shapes.into_iter().map(field).collect()
    }
}

impl Shape {
    fn data_type(self) -> DataType {
        let mut members = self.scalars.data_types();
        members.extend(self.items.map(|items| DataType::Array(Box::new(items.data_type()))));
        members.extend(self.members.map(|it| DataType::Record(Arc::new(Schema::new(it.fields())))));
        if members.is_empty() {
            members.push(DataType::String);
        }
        if self.has_nulls {
            members.insert(0, DataType::Null);
        }
        if members.len() == 1 { members.swap_remove(0) } else { DataType::Choice(members) }
    }
}
