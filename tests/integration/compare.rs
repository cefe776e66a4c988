//! `heapreel compare`: pickers of one run, and two runs.

use std::collections::BTreeSet;

use image::RgbImage;
use image::imageops::crop_imm;

use crate::harness::pictures::{BUSY, Gif, Legend, find, picture, pictures, places, shows};
use crate::harness::{Scratch, newest_ruby, oldest_ruby};

fn halves(screen: &RgbImage) -> [RgbImage; 2] {
    let width = screen.width() / 2;
    [0, width].map(|left| crop_imm(screen, left, 0, width, screen.height()).to_image())
}

#[test]
fn panels_are_the_frames_of_each_picker_in_step() {
    let here = Scratch::new();
    here.record(&newest_ruby(), &[], BUSY);
    let flags = ["out", "--picker", "age,type,fate", "--event", "start,end_mark", "--max-frames", "8"];
    here.heapreel(&[&["frames"], &flags[..]].concat()).ok();
    for output in ["all.gif", "last.png"] {
        here.heapreel(&[&["compare", "-o", output, "--scale", "1"], &flags[..]].concat()).ok();
    }
    let screens = Gif::read(&here, "all.gif").screens;
    assert!(screens.len() == 8 && screens[7] == picture(&here, "last.png"));
    let corners = ["age", "type", "fate"].map(|picker| {
        let frames = pictures(&here, &format!("out/frames/{picker}"));
        let corner = find(&screens[0], &frames[0], 1).expect(picker);
        assert!(screens.iter().zip(&frames).all(|(screen, frame)| shows(screen, corner, frame, 1)), "{picker}");
        corner
    });
    assert!(corners.is_sorted() && corners[0].1 == corners[2].1);

    here.heapreel(&["compare", "out", "-o", "six.png", "--picker", "age,type,class,change,birth,fate"]).ok();
    here.heapreel(&["compare", "out", "-o", "a.jpg"]).refused(2, &["a.jpg", ".gif or .png"]);
    here.heapreel(&["compare", "out", "absent", "-o", "a.gif"]).refused(1, &["absent"]);
}

#[test]
fn two_runs_share_their_colours_and_scale() {
    let here = Scratch::new();
    here.write("app.rb", "kind = Object.const_set(ARGV[0], Class.new); $kept = Array.new(ARGV[1].to_i) { kind.new }");
    for (ruby, class, count) in [(&oldest_ruby(), "Left", "60000"), (&newest_ruby(), "Right", "200000")] {
        here.heapreel(&["record", "-o", class, "--no-frames", "--", &ruby.path, "app.rb", class, count]).ok();
    }
    here.heapreel(&["compare", "Left", "Right", "--class", "Left,Right", "--scale", "2", "-o", "named.png"]).ok();
    here.heapreel(&["frames", "Left", "--class", "Left,String", "--picker", "class", "--max-frames", "1"]).ok();
    let colours = Legend::of(&here, "Left/frames/class").0;
    let pixels =
        halves(&picture(&here, "named.png")).map(|half| [1, 2].map(|entry| places(&half, colours[entry].1).len()));
    let swatch = pixels[0][1];
    assert!(swatch > 0);
    assert_eq!(pixels, [[4 * 60_000 + swatch, swatch], [swatch, 4 * 200_000 + swatch]]);

    here.heapreel(&["compare", "Left", "Right", "--picker", "class,type,birth", "-o", "ranked.png"]).ok();
    let used =
        halves(&picture(&here, "ranked.png")).map(|half| half.pixels().map(|pixel| pixel.0).collect::<BTreeSet<_>>());
    assert_eq!(used[0], used[1]);
}

#[test]
fn two_runs_keep_in_step_by_their_share_of_allocations() {
    let here = Scratch::new();
    // Keeps all that it allocates, and collects only at the end of each of its steps.
    let program = r#"
        class Kept; end
        steps, total = ARGV.map(&:to_i)
        $kept = []
        steps.times { GC.disable; (total / steps).times { $kept << Kept.new }; GC.enable; GC.start }
    "#;
    here.write("app.rb", program);
    for (name, steps, total) in [("few", "4", "200000"), ("many", "8", "100000")] {
        here.heapreel(&[
            "record",
            "-o",
            name,
            "--no-frames",
            "--",
            &newest_ruby().path,
            "--disable-gems",
            "app.rb",
            steps,
            total,
        ])
        .ok();
    }
    let flags = ["--class", "Kept", "--picker", "class", "--event", "end_sweep"];
    here.heapreel(&[&["compare", "few", "many", "-o", "a.gif", "--scale", "1"], &flags[..]].concat()).ok();
    here.heapreel(&[&["frames", "few"], &flags[..]].concat()).ok();
    let colour = Legend::of(&here, "few/frames/class").colour("Kept");
    let thousands = |screen| halves(screen).map(|half| places(&half, colour).len() / 1000);
    let shown: Vec<_> = Gif::read(&here, "a.gif").screens.iter().map(thousands).collect();
    for pair in [[50, 25], [100, 50], [150, 75], [200, 100]] {
        assert!(shown.contains(&pair), "{pair:?} is not in {shown:?}");
    }
}

#[test]
fn a_still_gives_its_colours_to_the_classes_that_it_shows() {
    let here = Scratch::new();
    let program = "brief = Array.new(14) { |n| Object.const_set(\"Brief#{n}\", Class.new) }
        10.times { brief.each { |kind| 2000.times { kind.new } }; GC.start }
        Kept = Class.new
        $kept = Array.new(5000) { Kept.new }
        GC.start";
    here.record(&newest_ruby(), &[], program);
    // Of the twelve colours, `Kept` has the second at the end, after String; in a film the brief classes take it.
    let orange = |screen: &RgbImage| places(screen, image::Rgb([0xff, 0x9f, 0x36])).len();
    for output in ["last.png", "all.gif"] {
        here.heapreel(&["compare", "out", "--picker", "class", "--scale", "1", "-o", output]).ok();
    }
    assert!(orange(&picture(&here, "last.png")) >= 5000);
    assert!(orange(Gif::read(&here, "all.gif").screens.last().unwrap()) < 5000);
}
