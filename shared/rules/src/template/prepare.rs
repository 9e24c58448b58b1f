//! Checks a template's shape and names, and makes it pay for the values that it copies.
//!
//! Fuel does not see `{% set x = [x, x] %}` double a value, so each variable that is used for more
//! than printing, testing or looping is sent through a filter that charges for its size. The edits
//! keep every line where it was.

use std::ops::Range;

use minijinja::{
    Value,
    machinery::{
        Span, Token,
        ast::{BinOpKind, Call, CallArg, Expr, Filter, Stmt, UnaryOpKind},
        parse, tokenize,
    },
    syntax::SyntaxConfig,
};

use super::{
    NAME,
    engine::{ENVIRONMENT, FACTOR, PRINTED, WEIGH},
    on_line, syntax_error,
};
use crate::RuleError;

const MAX_TAG_TOKENS: usize = 512;
const MAX_BRACKETS: usize = 16;
const MAX_NESTING: usize = 64;
const MAX_VIEWS: usize = 64;
const MAX_ELIFS: usize = 100;

type Checked = Result<(), RuleError>;

pub fn prepare(source: &str) -> Result<String, RuleError> {
    let mut walk = Walk { source, edits: Vec::new(), depth: 0, views: 0 };
    walk.tokens()?;
    walk.statement(&parse(source, NAME, SyntaxConfig::default()).map_err(syntax_error)?)?;
    walk.edits.sort_by_key(|edit| (edit.range.start, edit.is_factor));
    let (mut prepared, mut copied) = (String::new(), 0);
    for edit in walk.edits {
        prepared.extend([&source[copied..edit.range.start], &edit.text]);
        copied = edit.range.end;
    }
    Ok(prepared + &source[copied..])
}

struct Edit {
    range: Range<usize>,
    text: String,
    /// Goes after any bracket that closes at the same place.
    is_factor: bool,
}

/// What is done with an expression's value.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// Its size does not matter: it is tested, looped over, or a part of it is picked.
    Glance,
    Print,
    Copy,
}

struct Walk<'s> {
    source: &'s str,
    edits: Vec<Edit>,
    depth: usize,
    views: usize,
}

fn refuse(span: Span, problem: impl std::fmt::Display) -> Checked {
    Err(on_line(Some(span.start_line.into()), problem))
}

impl Walk<'_> {
    fn edit(&mut self, range: Range<usize>, text: String) {
        self.edits.push(Edit { range, text, is_factor: false });
    }

    /// Keeps lists out of a multiplication, which would repeat them for nothing.
    fn factor_ends(&mut self, offset: u32) {
        let at = offset as usize;
        self.edits.push(Edit { range: at..at, text: format!("|{FACTOR} "), is_factor: true });
    }

    /// Bounds the parser's recursion before it runs.
    fn tokens(&mut self) -> Checked {
        let (mut in_tag, mut brackets, mut elifs) = (0, 0_usize, 0);
        for token in tokenize(self.source, false, SyntaxConfig::default()) {
            let (token, span) = token.map_err(syntax_error)?;
            in_tag += 1;
            match token {
                Token::VariableStart | Token::BlockStart => in_tag = 0,
                Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => brackets += 1,
                Token::ParenClose | Token::BracketClose | Token::BraceClose => brackets = brackets.saturating_sub(1),
                Token::Ident("elif") => elifs += 1,
                Token::Mul => self.factor_ends(span.start_offset),
                Token::TemplateData(_) => in_tag = 0,
                _ => {}
            }
            if in_tag > MAX_TAG_TOKENS || brackets > MAX_BRACKETS || elifs > MAX_ELIFS {
                return refuse(
                    span,
                    format!(
                        "too complex: a tag may hold {MAX_TAG_TOKENS} tokens and nest {MAX_BRACKETS} brackets, and a template {MAX_ELIFS} elifs"
                    ),
                );
            }
        }
        Ok(())
    }

    fn nested(&mut self, visit: impl FnOnce(&mut Self) -> Checked) -> Checked {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(RuleError::new(format!("the template nests more than {MAX_NESTING} levels deep")));
        }
        visit(self)?;
        self.depth -= 1;
        Ok(())
    }

    /// Slices and some filters give a lazy view of a list, and reading a view of a view recurses.
    fn count_view(&mut self, span: Span) -> Checked {
        self.views += 1;
        if self.views > MAX_VIEWS {
            return refuse(span, format!("a template may slice, reverse, chain, zip or map at most {MAX_VIEWS} times"));
        }
        Ok(())
    }

    fn body(&mut self, statements: &[Stmt]) -> Checked {
        self.nested(|walk| statements.iter().try_for_each(|statement| walk.statement(statement)))
    }

    fn statement(&mut self, statement: &Stmt) -> Checked {
        match statement {
            Stmt::Template(template) => self.body(&template.children),
            Stmt::EmitRaw(_) | Stmt::Continue(_) | Stmt::Break(_) => Ok(()),
            Stmt::EmitExpr(emit) => self.expression(&emit.expr, Use::Print),
            Stmt::ForLoop(each) if !each.recursive => {
                self.each([&each.iter].into_iter().chain(&each.filter_expr), Use::Glance)?;
                self.body(&each.body)?;
                self.body(&each.else_body)
            }
            Stmt::IfCond(branch) => {
                self.expression(&branch.expr, Use::Glance)?;
                self.body(&branch.true_body)?;
                self.body(&branch.false_body)
            }
            Stmt::WithBlock(with) => {
                self.each(with.assignments.iter().map(|(_, value)| value), Use::Glance)?;
                self.body(&with.body)
            }
            Stmt::Set(set) => self.expression(&set.expr, Use::Glance),
            Stmt::SetBlock(set) => self.each(&set.filter, Use::Copy).and_then(|()| self.body(&set.body)),
            Stmt::FilterBlock(block) => self.expression(&block.filter, Use::Copy).and_then(|()| self.body(&block.body)),
            _ => Err(RuleError::new(
                "templates have if, for, set, with, filter and raw; not include, import, extends, block, macro, call, do, autoescape or recursive loops",
            )),
        }
    }

    fn each<'e, 's: 'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expr<'s>>, usage: Use) -> Checked {
        expressions.into_iter().try_for_each(|expression| self.expression(expression, usage))
    }

    fn expression(&mut self, expression: &Expr, usage: Use) -> Checked {
        let end = expression.span().end_offset as usize;
        let weighed_from = path_start(expression).filter(|_| usage == Use::Copy);
        if let Some(start) = weighed_from {
            self.edit(start..start, "(".into());
        }
        self.nested(|walk| walk.operands(expression, usage))?;
        match (expression, usage) {
            _ if weighed_from.is_some() => self.edit(end..end, format!("|{WEIGH})")),
            (Expr::GetAttr(get), Use::Print) => {
                let dot = end.saturating_sub(get.name.len() + 1);
                if self.source.get(dot..end).and_then(|text| text.strip_prefix('.')) == Some(get.name) {
                    self.edit(dot..end, format!("|{PRINTED}('{}')", get.name));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn operands(&mut self, expression: &Expr, usage: Use) -> Checked {
        // A part of a path is paid for with the whole path; any other operand pays for itself.
        let parent_use = if path_start(expression).is_some() { Use::Glance } else { Use::Copy };
        let is_view = match expression {
            Expr::Filter(filter) => matches!(filter.name, "reverse" | "chain" | "zip" | "map"),
            other => matches!(other, Expr::Slice(_)),
        };
        if is_view {
            self.count_view(expression.span())?;
        }
        match expression {
            Expr::Var(_) | Expr::Const(_) => Ok(()),
            Expr::GetAttr(get) => self.expression(&get.expr, parent_use),
            Expr::GetItem(get) => {
                self.expression(&get.expr, parent_use).and_then(|()| self.expression(&get.subscript_expr, Use::Copy))
            }
            Expr::Slice(slice) => self
                .each([&slice.expr].into_iter().chain(&slice.start).chain(&slice.stop).chain(&slice.step), Use::Copy),
            Expr::UnaryOp(unary) => {
                self.expression(&unary.expr, if matches!(unary.op, UnaryOpKind::Not) { Use::Glance } else { Use::Copy })
            }
            Expr::BinOp(binary) => {
                if matches!(binary.op, BinOpKind::Mul) {
                    self.factor_ends(binary.span().end_offset);
                }
                self.each([&binary.left, &binary.right], Use::Copy)
            }
            Expr::Compare(compare) => {
                self.each([&compare.expr].into_iter().chain(compare.ops.iter().map(|next| &next.expr)), Use::Copy)
            }
            Expr::IfExpr(choice) => {
                self.expression(&choice.test_expr, Use::Glance)?;
                self.each([&choice.true_expr].into_iter().chain(&choice.false_expr), Use::Copy)
            }
            Expr::Filter(filter) => self.filter(filter, filter.span(), usage),
            Expr::Test(test) => {
                check_exists("test", test.name, test.span())?;
                self.expression(
                    &test.expr,
                    if matches!(test.name, "defined" | "undefined" | "none") { Use::Glance } else { Use::Copy },
                )?;
                self.arguments(&test.args)
            }
            Expr::Call(call) => self.call(call, call.span()),
            Expr::List(list) => self.each(&list.items, Use::Copy),
            Expr::Tuple(tuple) => self.each(&tuple.items, Use::Copy),
            Expr::Map(map) => self.each(map.keys.iter().chain(&map.values), Use::Copy),
        }
    }

    fn filter(&mut self, filter: &Filter, span: Span, usage: Use) -> Checked {
        check_exists("filter", filter.name, span)?;
        let input_use = match (filter.name, filter.args.len()) {
            // Further arguments would be repeated for each item.
            ("map", 2..) => {
                return refuse(span, "map takes one argument: a filter's name, or attribute='name'");
            }
            ("tojson", 1..) => return refuse(span, "tojson takes no arguments"),
            ("tojson", _) if usage == Use::Print => Use::Print,
            _ => Use::Copy,
        };
        self.each(&filter.expr, input_use)?;
        self.arguments(&filter.args)
    }

    fn call(&mut self, call: &Call, span: Span) -> Checked {
        match &call.expr {
            Expr::Var(function) if matches!(function.id, "range" | "dict") => self.arguments(&call.args),
            Expr::GetAttr(method) if method.name == "cycle" && matches!(method.expr, Expr::Var(_)) => {
                self.arguments(&call.args)
            }
            _ => refuse(
                span,
                "only range, dict and loop.cycle can be called; use a filter, as in title | upper or data | items",
            ),
        }
    }

    fn arguments(&mut self, arguments: &[CallArg]) -> Checked {
        arguments.iter().try_for_each(|argument| match argument {
            CallArg::Pos(value) | CallArg::Kwarg(_, value) => self.expression(value, Use::Copy),
            CallArg::PosSplat(value) | CallArg::KwargSplat(value) => {
                refuse(value.span(), "arguments cannot be spread with * or **")
            }
        })
    }
}

/// Where a variable, or a path into one such as `data.items[0]`, begins.
fn path_start(mut expression: &Expr) -> Option<usize> {
    loop {
        expression = match expression {
            Expr::Var(variable) => return Some(variable.span().start_offset as usize),
            Expr::GetAttr(get) => &get.expr,
            Expr::GetItem(get) => &get.expr,
            _ => return None,
        };
    }
}

fn check_exists(what: &str, name: &str, span: Span) -> Checked {
    match ENVIRONMENT.empty_state().perform_test(what, &[Value::from(name)]) {
        Ok(true) => Ok(()),
        _ => refuse(span, format!("unknown {what} `{name}`")),
    }
}
