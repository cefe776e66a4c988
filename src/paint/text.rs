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

/// Spells out what the fonts lack, and cuts from the middle what exceeds `most` characters: a class
/// name or a path says most at its end.
pub fn fit(text: &str, most: usize) -> String {
    let drawn = |c: char| matches!(c, ' '..='~' | '\u{a1}'..='\u{ff}');
    let spell = |c: char| if drawn(c) { vec![c] } else { c.escape_default().collect() };
    let letters: Vec<char> = text.chars().flat_map(spell).collect();
    if letters.len() <= most {
        return letters.into_iter().collect();
    }
    let kept = most.saturating_sub(3);
    let (head, tail) = (&letters[..kept / 4], &letters[letters.len() - (kept - kept / 4)..]);
    head.iter().chain(&['.'; 3]).chain(tail).take(most).collect()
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
    use super::fit;

    #[test]
    fn names_stay_text_and_keep_their_end() {
        assert_eq!(fit("Café\t\u{1b}[1m\n注", 40), r"Café\t\u{1b}[1m\n\u{6ce8}");
        assert_eq!(fit("ActiveRecord::Relation::QueryAttribute", 23), "Activ...:QueryAttribute");
        for most in 0..6 {
            assert_eq!(fit("Something", most).len(), most);
        }
    }
}
