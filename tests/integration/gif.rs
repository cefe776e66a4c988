//! `heapreel gif`, from recordings and from folders of anybody's frames.

use std::fs;

use image::{Rgb, RgbImage, Rgba, RgbaImage};

use crate::harness::pictures::{BACKGROUND, BUSY, Gif, Legend, find, pictures, places, shows};
use crate::harness::{Scratch, has, newest_ruby, on_one_ruby};

fn save(here: &Scratch, name: &str, picture: &RgbImage) {
    picture.save_with_format(here.write(name, ""), image::ImageFormat::Png).unwrap();
}

fn stitched(here: &Scratch, folder: &str, flags: &[&str]) -> Vec<RgbImage> {
    here.heapreel(&[&["gif", folder, "-o", "a.gif"], flags].concat()).ok();
    Gif::read(here, "a.gif").screens
}

#[test]
fn a_bare_gif_decodes_to_the_png_frames() {
    on_one_ruby(|ruby, here| {
        here.record(ruby, &[], BUSY);
        here.heapreel(&["frames", "out"]).ok();
        for picker in ["age", "type"] {
            let folder = format!("out/frames/{picker}");
            let frames = pictures(here, &folder);
            assert!(frames.len() >= 20);
            assert!(stitched(here, "out", &["--bare", "--picker", picker]) == frames, "{picker} from the reel");
            assert!(stitched(here, &folder, &["--bare"]) == frames, "{picker} from the folder");
        }
    });
}

#[test]
fn ffmpeg_and_gifsicle_read_the_same_pixels() {
    let here = Scratch::new();
    here.record(&newest_ruby(), &[], BUSY);
    let screens = stitched(&here, "out", &["--picker", "type", "--max-frames", "11"]);
    for (tool, args) in [
        ("ffmpeg", &["-v", "error", "-i", "a.gif", "-vsync", "0", "-pix_fmt", "rgb24", "%08d.0.ppm"][..]),
        ("gifsicle", &["--unoptimize", "a.gif", "-o", "b.gif"]),
    ] {
        if !has(tool) {
            continue;
        }
        assert_eq!(here.run(tool, args).ok().stderr, "");
        let read = if tool == "ffmpeg" { pictures(&here, ".") } else { Gif::read(&here, "b.gif").screens };
        assert!(read == screens, "{tool}");
    }
}

#[test]
fn a_captioned_gif_holds_each_frame_with_its_legend_and_loops() {
    let here = Scratch::new();
    here.record(&newest_ruby(), &[], BUSY);
    here.heapreel(&["frames", "out", "--picker", "age", "--max-frames", "8"]).ok();
    let (frames, legend) = (pictures(&here, "out/frames/age"), Legend::of(&here, "out/frames/age"));
    for source in ["out", "out/frames/age"] {
        here.heapreel(&["gif", source, "-o", "a.gif", "--max-frames", "8", "--scale", "2", "--fps", "3"]).ok();
        let gif = Gif::read(&here, "a.gif");
        assert!(gif.loops && gif.screens.len() == frames.len());
        assert_eq!(gif.delays[..3], [33, 33, 34]);

        let (left, top) = find(&gif.screens[0], &frames[0], 2).unwrap();
        assert!(gif.screens.iter().zip(&frames).all(|(screen, frame)| shows(screen, (left, top), frame, 2)));
        let caption = |screen: &RgbImage| screen.as_raw()[..(3 * screen.width() * top) as usize].to_vec();
        assert!(gif.screens.windows(2).all(|pair| caption(&pair[0]) != caption(&pair[1])));
        let is_below = |&(_, y): &(u32, u32)| y > top + 2 * frames[0].height();
        assert!(legend.0.iter().all(|entry| places(&gif.screens[0], entry.1).iter().any(is_below)));
    }
}

#[test]
fn markers_select_events_and_show_in_captions() {
    let program = r#"
        module Heapreel
          GC.start
          Native.mark("warm\t注" + "!" * 500)
          GC.start
          Native.mark("load")
          2.times { GC.start }
          Native.mark("done")
        end
    "#;
    let here = Scratch::new();
    here.record(&newest_ruby(), &[], program);
    assert_eq!(stitched(&here, "out", &["--gc", "load..done", "--event", "end_mark"]).len(), 2);
    let screens = stitched(&here, "out", &["--gc", "..done", "--event", "end_mark"]);
    let label = |screen: &RgbImage| places(screen, Rgb([0xff, 0xd8, 0x66])).iter().filter(|place| place.1 < 70).count();
    let labels: Vec<usize> = screens[screens.len() - 4..].iter().map(label).collect();
    assert!(labels[0] == 0 && labels[1] > labels[2] && labels[2] == labels[3] && labels[3] > 0, "{labels:?}");
    here.heapreel(&["gif", "out", "-o", "a.gif", "--gc", "lod"]).refused(1, &["\"lod\"", "\"load\""]);
}

#[test]
fn gc_tracers_old_frames_stitch() {
    let here = Scratch::new();
    let old = [("00000009.2", 75, [0x1f, 0x77, 0xb4]), ("00000010.0", 80, [10, 32, 10]), ("00000010.1", 78, [32; 3])];
    for (name, height, colour) in old {
        let header = format!("P6 {:5} {height:5} 255 ", 408);
        here.write(&format!("old/ppm/{name}.ppm"), [header.as_bytes(), &colour.repeat(408 * height)].concat());
    }
    here.write("old/color_description.txt", "empty slot\t#000000\nshady\t#d62728\n");

    let padded = |(_, height, colour)| {
        RgbImage::from_fn(408, 80, |_, y| if (y as usize) < height { Rgb(colour) } else { BACKGROUND })
    };
    for folder in ["old", "old/ppm"] {
        assert!(stitched(&here, folder, &["--bare"]) == old.map(padded));
        assert!(!places(&stitched(&here, folder, &[])[0], Rgb([0xd6, 0x27, 0x28])).is_empty());
    }
    assert_eq!(stitched(&here, "old", &["--bare", "--gc", "10", "--event", "end_mark"])[0].dimensions(), (408, 78));
}

#[test]
fn any_folder_is_taken_in_natural_order_with_every_colour_kept() {
    let here = Scratch::new();
    let names =
        ["shot 1.png", "shot 2.PNG", "Shot 03.png", "shot 10.png", "shot 10b.png", "shot 100000000000000000000000.png"];
    // Each has all 256 colours that a frame can have, and no two share one. The last repeats the one before.
    let frames = [1, 2, 3, 4, 5, 5].map(|blue| RgbImage::from_fn(16, 16, |x, y| Rgb([x as u8, y as u8, blue])));
    names.iter().zip(&frames).for_each(|(name, frame)| save(&here, &format!("größe [1]/{name}"), frame));
    here.write("größe [1]/._shot 1.png", "what macOS leaves beside a file");
    here.write("größe [1]/notes.txt", "");
    assert!(stitched(&here, "größe [1]", &["--bare"]) == frames);
    assert!(stitched(&here, "größe [1]", &["--bare", "--max-frames", "2"]) == [frames[0].clone(), frames[5].clone()]);
    assert!(shows(&stitched(&here, "größe [1]", &["--bare", "--scale", "3"])[1], (0, 0), &frames[1], 3));
    here.heapreel(&["gif", "größe [1]", "-o", "b.gif"]).refused(1, &["shot 1.png", "--bare"]);
    here.heapreel(&["gif", "größe [1]", "-o", "b.gif", "--gc", "1"]).refused(1, &["--gc"]);

    let clear = RgbaImage::from_fn(2, 1, |x, _| Rgba([200, 0, 0, 255 * x as u8]));
    clear.save(here.write("clear/1.png", "")).unwrap();
    assert_eq!(stitched(&here, "clear", &["--bare"])[0].as_raw(), &[BACKGROUND.0, [200, 0, 0]].concat());
}

#[test]
fn what_cannot_be_done_gets_one_sentence_and_leaves_the_old_gif() {
    let here = Scratch::new();
    // In rows at the largest scale this heap is too wide for a GIF or, in the small pages of Ruby 3.1, too tall.
    here.record(&newest_ruby(), &[], "$kept = Array.new(450_000) { Object.new }");
    here.heapreel(&["frames", "out"]).ok();
    for folder in ["photos", "cut", "wide"] {
        save(&here, &format!("{folder}/1.png"), &RgbImage::new(20, 20));
    }
    save(&here, "photos/2.png", &RgbImage::from_fn(20, 20, |x, y| Rgb([x as u8, y as u8, 0])));
    here.write("cut/2.ppm", "P6 20 20 255 abc");
    here.write("wide/2.ppm", "P6 70000 1 255 ");
    fs::create_dir(here.path("empty")).unwrap();
    here.write("a.gif", "earlier");
    let before = here.list(".");

    for (args, code, words) in [
        (&["photos", "--bare"][..], 1, &["photos/2.png", "256 colours"][..]),
        (&["cut"], 1, &["cut/2.ppm", "move it"]),
        (&["wide"], 1, &["70,000", "65,535"]),
        (&["empty"], 1, &["empty", "PNG or PPM"]),
        (&["absent"], 1, &["absent", "does not exist"]),
        (&["app.rb"], 1, &["app.rb", "folder"]),
        (&["out/frames"], 1, &["name out/frames/age"]),
        (&["out/frames/age", "--picker", "type"], 2, &["name the recording"]),
        (&["out", "--picker", "age,type"], 2, &["heapreel compare"]),
        (&["out", "--layout", "rows", "--scale", "64"], 1, &["65,535", "--scale"]),
    ] {
        here.heapreel(&[&["gif", "-o", "a.gif"], args].concat()).refused(code, words);
    }
    here.heapreel(&["gif", "out", "-o", "absent/a.gif"]).refused(1, &["absent", "does not exist"]);
    here.heapreel(&["gif", "out", "-o", "a.png"]).refused(2, &[".gif", "heapreel compare"]);
    assert_eq!((here.read("a.gif"), here.list(".")), ("earlier".into(), before));
}
