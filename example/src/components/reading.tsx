import { useState } from "react";

export function Reading() {
  const [text, setText] = useState("");

  async function read() {
    const response = await fetch("/api/reading", { method: "POST" });
    if (!response.ok || !response.body) return setText((await response.json()).message);
    setText("");
    const show = new WritableStream<string>({ write: (chunk) => setText((before) => before + chunk) });
    await response.body.pipeThrough(new TextDecoderStream()).pipeTo(show);
  }

  return (
    <>
      <button type="button" onClick={() => read().catch(() => setText("The reading broke off. Try again."))}>
        Read them back
      </button>
      <p aria-live="polite" id="reading">
        {text}
      </p>
    </>
  );
}
