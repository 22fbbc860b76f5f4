/** A chart as one picture, with its title, legend and remarks. A canvas takes the panels, and writes the text. */

import { colourOf } from "./colours.js";
import { element, textWidth } from "./dom.js";
import { drawFigure, themeColour } from "./figure.js";

const SCALE = 2;
const WIDTH = 1000;
const MARGIN = 24;
const LINE = 20;
const FONT = "13px Roboto, sans-serif";
const TITLE_FONT = "500 18px Roboto, sans-serif";
const INNER_WIDTH = WIDTH - 2 * MARGIN;
const SWATCH_WIDTH = 16;

export async function pictureOf(title, chart) {
  const { panels, legend } = chart;
  const remarks = [chart.notes.join(" "), ...new Set(panels.map((panel) => panel.remark)), ...chart.warnings].filter(
    Boolean,
  );
  const across = panels.length === 4 ? 2 : Math.min(panels.length, 3);
  const size = { width: Math.floor(INNER_WIDTH / across), height: across === 1 ? 460 : 280 };
  const rowHeight = size.height + 2 * LINE;
  const panelsTop = MARGIN + LINE;
  const legendTop = panelsTop + Math.ceil(panels.length / across) * rowHeight + LINE;
  const entries = flowed(legend);
  const remarksTop = legendTop + (entries.at(-1)?.top ?? 0) + 1.25 * LINE;
  const height = remarksTop + remarks.length * LINE + MARGIN / 2;

  const canvas = element("canvas", { width: WIDTH * SCALE, height: height * SCALE });
  const pen = canvas.getContext("2d");
  pen.scale(SCALE, SCALE);
  pen.textBaseline = "middle";
  pen.fillStyle = themeColour("surface");
  pen.fillRect(0, 0, WIDTH, height);
  const write = (text, left, top, { font = FONT, colour = "text", align = "left", width = INNER_WIDTH } = {}) => {
    Object.assign(pen, { font, fillStyle: themeColour(colour), textAlign: align });
    pen.fillText(text, left, top, width);
  };

  write(title, MARGIN, MARGIN, { font: TITLE_FONT });
  for (const [at, panel] of panels.entries()) {
    const left = MARGIN + (at % across) * size.width;
    const top = panelsTop + Math.floor(at / across) * rowHeight;
    const centred = { align: "center", width: size.width };
    write(panel.title, left + size.width / 2, top + LINE / 2, centred);
    pen.drawImage(await imageOf(drawFigure(panel, chart, size).svg), left, top + LINE, size.width, size.height);
    write(panel.x_title, left + size.width / 2, top + rowHeight - LINE / 2, { ...centred, colour: "muted" });
  }
  for (const { label, colour, left, top } of entries) {
    pen.fillStyle = colourOf(colour);
    pen.fillRect(MARGIN + left, legendTop + top - 5, 10, 10);
    write(label, MARGIN + left + SWATCH_WIDTH, legendTop + top);
  }
  remarks.forEach((remark, at) => write(remark, MARGIN, remarksTop + at * LINE, { colour: "muted" }));
  return canvas;
}

async function imageOf(svg) {
  const text = new XMLSerializer().serializeToString(svg);
  const image = element("img", { src: `data:image/svg+xml,${encodeURIComponent(text.toWellFormed())}` });
  await image.decode();
  return image;
}

/** Gives each entry a `left` and a `top`, like words in a paragraph. */
function flowed(legend) {
  let left = 0;
  let top = 0;
  return legend.map((entry) => {
    const width = SWATCH_WIDTH + textWidth(entry.label, FONT);
    if (left > 0 && left + width > INNER_WIDTH) {
      left = 0;
      top += LINE;
    }
    const placed = { ...entry, left, top };
    left += width + LINE;
    return placed;
  });
}
