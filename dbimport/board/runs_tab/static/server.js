/** Requests to the plugin's routes. Their addresses are relative, so they carry the prefix and the experiment. */

import { data } from "./state.js";

class ServerError extends Error {
  constructor(message, { position = null, status = null, isPassing }) {
    super(message);
    this.status = status;
    this.position = position; // of a fault in the condition, in code points
    this.isPassing = isPassing; // whether the same request may succeed later
  }
}

async function postForText(route, fields, signal) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) };
  let response, text;
  try {
    response = await fetch(route, { ...request, signal });
    text = await response.text();
  } catch {
    throw new ServerError("The server does not answer.", { isPassing: true });
  }
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  if (!isJson) throw new ServerError(`The server answered with status ${response.status}.`, { isPassing: true });
  if (response.ok) return text;
  const { error, position } = JSON.parse(text);
  throw new ServerError(error, { position, status: response.status, isPassing: response.status > 500 });
}

export async function post(route, fields = {}, signal = undefined) {
  return JSON.parse(await postForText(route, fields, signal));
}

/** Runs only a few tasks at once, in the order of their arrival. */
export class Queue {
  #free;
  #waiting = [];

  constructor(places) {
    this.#free = places;
  }

  async run(task) {
    if (this.#free > 0) this.#free--;
    else await new Promise((resolve) => this.#waiting.push(resolve));
    try {
      return await task();
    } finally {
      if (this.#waiting.length) this.#waiting.shift()();
      else this.#free++;
    }
  }
}

/**
 * Keeps one answer up to date. Call `ask` as often as you like: it sends a request only if the fields or the data
 * have changed. Other fields abort a running request. Newer data never does, or a slow answer would never arrive.
 */
export class Question {
  #route;
  #options;
  #asked = null;
  #answerText = null;

  /** `restSeconds` is the least time between two requests with the same fields. */
  constructor(route, { onAnswer, onError, onBusy = () => {}, restSeconds = 0, queue = new Queue(Infinity) }) {
    this.#route = route;
    this.#options = { onAnswer, onError, onBusy, restSeconds, queue };
  }

  ask(fields = {}) {
    const key = JSON.stringify(fields);
    if (key !== this.#asked?.key) {
      this.forget();
      this.#options.onBusy(true);
    } else if (!this.#isDue()) {
      return;
    }
    this.#asked = { key, revision: data.revision, controller: new AbortController(), endedAt: null, retry: false };
    this.#send(fields, this.#asked);
  }

  forget() {
    this.#asked?.controller.abort();
    this.#asked = null;
    this.#answerText = null;
  }

  #isDue() {
    const { revision, endedAt, retry } = this.#asked;
    if (endedAt === null || performance.now() - endedAt < this.#options.restSeconds * 1000) return false;
    return retry || revision !== data.revision;
  }

  async #send(fields, asked) {
    const { onAnswer, onError, onBusy, queue } = this.#options;
    const { signal } = asked.controller;
    const { text = null, error } = await queue
      .run(async () => ({ text: await postForText(this.#route, fields, signal) }))
      .catch((cause) => ({ error: cause }));
    if (signal.aborted) return;

    asked.endedAt = performance.now();
    asked.retry = Boolean(error?.isPassing);
    const isNews = text !== this.#answerText;
    this.#answerText = text;
    onBusy(false);
    if (error) onError(error);
    else if (isNews) onAnswer(JSON.parse(text), fields);
  }
}
