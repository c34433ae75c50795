export const revalidate = 1;

export default function Home() {
  return <p>{`Made at ${Date.now()}`}</p>;
}
