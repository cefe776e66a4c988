//! Pixels in; PNG, PPM or GIF out.
