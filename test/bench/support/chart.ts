import { median, quantile } from "./samples.ts";

const [WIDTH, LABELS, LONGEST_BAR, ROW] = [760, 290, 440, 20];

/** Horizontal bars of medians, with the quartiles as a line. `panels` maps a title to samples by name. */
export function barChart(title, panels) {
  const parts = [`<text x="12" y="24" font-size="15" font-weight="bold">${title}</text>`];
  let y = 34;
  for (const [heading, samples] of Object.entries(panels)) {
    const longest = Math.max(...Object.values(samples).map((values) => quantile(values, 0.75)));
    const x = (value) => Math.round(LABELS + (value / longest) * LONGEST_BAR);
    y += ROW;
    parts.push(`<text x="12" y="${y}" font-weight="bold">${heading}</text>`);
    for (const [name, values] of Object.entries(samples)) {
      y += ROW;
      const colour = name.startsWith("firsthop") ? "#1f6feb" : name === "PING" ? "#d0d7de" : "#8c959f";
      parts.push(
        `<text x="${LABELS - 8}" y="${y}" text-anchor="end">${name}</text>`,
        `<rect x="${LABELS}" y="${y - 12}" width="${x(median(values)) - LABELS}" height="15" fill="${colour}"/>`,
        `<path d="M${x(quantile(values, 0.25))} ${y - 4.5}H${x(quantile(values, 0.75))}" stroke="#1f2328"/>`,
      );
    }
    y += ROW;
    const step = [1, 2, 5, 10, 20, 50, 100, 200, 500].find((each) => longest / each <= 6) ?? 1000;
    for (let tick = 0; tick <= longest; tick += step) {
      parts.push(`<text x="${x(tick)}" y="${y}" text-anchor="middle" fill="#57606a">${tick}</text>`);
    }
    y += 8;
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + 8}" font-family="sans-serif" font-size="12" fill="#1f2328">
<title>${title}</title>
<rect width="100%" height="100%" fill="#fff"/>
${parts.join("\n")}
</svg>
`;
}
