// Numbers and tests as people read them.

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const greatest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const whole = new Intl.NumberFormat("en").format;
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const signed = new Intl.NumberFormat("en", {
  signDisplay: "exceptZero",
  maximumSignificantDigits: 4,
}).format;

// A name in Hebrew or Arabic would draw what follows it into its own order: "4 => name".
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc](?=['\d_]*(?:,| [<>=!]))/gu;
const inOrder = (test) => test.replace(RIGHT_TO_LEFT, "$&\u200e");
