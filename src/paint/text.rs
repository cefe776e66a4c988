//! Text in bitmap fonts, so that a picture is the same on every machine.

use std::convert::Infallible;

use embedded_graphics::mono_font::iso_8859_1::{FONT_6X10, FONT_7X13, FONT_7X13_BOLD, FONT_9X18_BOLD};
use embedded_graphics::mono_font::{MonoFont, MonoTextStyle};
use embedded_graphics::pixelcolor::BinaryColor;
use embedded_graphics::prelude::{DrawTarget, Drawable, OriginDimensions, Pixel, Point, Size};
use embedded_graphics::text::{Baseline, Text};

use super::Picture;

pub type Font = &'static MonoFont<'static>;

pub const SMALL: Font = &FONT_6X10;
pub const PLAIN: Font = &FONT_7X13;
pub const BOLD: Font = &FONT_7X13_BOLD;
pub const LARGE: Font = &FONT_9X18_BOLD;

/// The width of a character in [`PLAIN`] and [`BOLD`].
pub const LETTER: usize = 7;

/// Spells out what the fonts lack.
fn spelled(text: &str) -> Vec<char> {
    let drawn = |c: char| matches!(c, ' '..='~' | '\u{a1}'..='\u{ff}');
    text.chars().flat_map(|c| if drawn(c) { vec![c] } else { c.escape_default().collect() }).collect()
}

/// Whether it is a path, or a site such as `app.rb:12`.
fn is_path(text: &str) -> bool {
    text.contains('/') || text.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok())
}

/// Spells out what the fonts lack, and shortens what exceeds `most` characters. A path says most at its end, so it
/// loses its beginning, in whole folders if it can. Anything else loses its middle.
pub fn fit(text: &str, most: usize) -> String {
    let letters = spelled(text);
    if letters.len() <= most {
        return letters.into_iter().collect();
    }
    let kept = most.saturating_sub(3);
    let head = if is_path(text) { 0 } else { kept / 4 };
    let tail = &letters[letters.len() - (kept - head)..];
    let folder = tail.iter().position(|&letter| letter == '/').unwrap_or(0);
    letters[..head].iter().chain(&['.'; 3]).chain(&tail[folder..]).take(most).collect()
}

/// Breaks text at spaces into at most `most_lines` lines of at most `most` characters. What is left over ends in dots.
pub fn wrap(text: &str, most: usize, most_lines: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ').map(|word| fit(word, most)) {
        match lines.last_mut().filter(|line| line.chars().count() + word.chars().count() < most) {
            Some(line) => line.extend([" ", &word]),
            None => lines.push(word),
        }
    }
    if lines.len() > most_lines {
        lines.truncate(most_lines);
        let last = &mut lines[most_lines - 1];
        *last = last.chars().take(most.saturating_sub(3)).chain(['.'; 3]).collect();
    }
    lines
}

pub fn width(text: &str, font: Font) -> usize {
    text.chars().count() * font.character_size.width as usize
}

/// Draws on a picture in units of `zoom` pixels, so that text stays legible beside a large heap.
pub struct Pen<'a> {
    pub picture: &'a mut Picture,
    pub zoom: usize,
}

impl Pen<'_> {
    pub fn fill(&mut self, (x, y): (usize, usize), (width, height): (usize, usize), ink: u8) {
        self.picture.fill((x * self.zoom, y * self.zoom), (width * self.zoom, height * self.zoom), ink);
    }

    /// Writes from `x` up to `right` at most, and gives the place after the text.
    pub fn write(&mut self, (x, y): (usize, usize), right: usize, text: &str, font: Font, ink: u8) -> usize {
        let text = fit(text, right.saturating_sub(x) / width("m", font));
        let style = MonoTextStyle::new(font, BinaryColor::On);
        let text_at = Text::with_baseline(&text, Point::new(x as i32, y as i32), style, Baseline::Top);
        let Ok(_) = text_at.draw(&mut Inked { pen: self, ink });
        x + width(&text, font)
    }

    /// Writes text that ends at `right`, and gives the place where it starts.
    pub fn write_before(&mut self, (right, y): (usize, usize), text: &str, font: Font, ink: u8) -> usize {
        let x = right.saturating_sub(width(text, font));
        self.write((x, y), right, text, font, ink);
        x
    }
}

struct Inked<'a, 'b> {
    pen: &'a mut Pen<'b>,
    ink: u8,
}

impl OriginDimensions for Inked<'_, '_> {
    fn size(&self) -> Size {
        Size::new((self.pen.picture.width / self.pen.zoom) as u32, (self.pen.picture.height / self.pen.zoom) as u32)
    }
}

impl DrawTarget for Inked<'_, '_> {
    type Color = BinaryColor;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<BinaryColor>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        for Pixel(point, _) in pixels {
            self.pen.fill((point.x as usize, point.y as usize), (1, 1), self.ink);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{fit, wrap};

    #[test]
    fn names_stay_text_and_keep_their_end() {
        assert_eq!(fit("Café\t\u{1b}[1m\n注", 40), r"Café\t\u{1b}[1m\n\u{6ce8}");
        assert_eq!(fit("ActiveRecord::Relation::QueryAttribute", 23), "Activ...:QueryAttribute");
        for most in 0..6 {
            assert_eq!(fit("Something", most).len(), most);
        }
    }

    #[test]
    fn a_site_is_shortened_from_the_left() {
        let site = "/usr/share/gems/activerecord-6.1.7/lib/active_record/result.rb:142";
        assert_eq!(fit(site, 34), ".../active_record/result.rb:142");
        assert_eq!(fit(site, 35), ".../lib/active_record/result.rb:142");
        assert_eq!(fit(site, 13), "...ult.rb:142");
        assert_eq!(fit("a_script_with_a_long_name.rb:7", 17), "...long_name.rb:7");
    }

    #[test]
    fn a_paragraph_keeps_to_its_lines() {
        assert_eq!(wrap("one two three", 7, 2), ["one two", "three"]);
        assert_eq!(wrap("from /a/long/path/b.rb:1 on", 12, 3), ["from", ".../b.rb:1", "on"]);
        assert_eq!(wrap("one two three four five", 7, 2), ["one two", "thre..."]);
    }
}
