// node tests/viewer/screenshot.js FILE.html[#VIEW] OUT.png [WIDTHxHEIGHT[xDENSITY]]

import { withPage } from "./browser.js";

const [address, picture, size = "1366x768"] = process.argv.slice(2);
const [, file, view] = /^([^#]*)(.*)$/.exec(address);

await withPage(async (page) => {
  await page.resize(...size.split("x").map(Number));
  await page.open(file, view);
  await page.screenshot(picture);
});
