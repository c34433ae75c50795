// src/main.ts
import { NestFactory } from "@nestjs/core";
import { nodeLimiter } from "firsthop/node";
import { AppModule } from "./app.module";
import { limiter } from "./lib/auth";

async function bootstrap() {
  const app = await NestFactory.create(AppModule);
  app.use(nodeLimiter(limiter)); // Before all other middleware.
  await app.listen(process.env.PORT ?? 3000, "0.0.0.0");
}
void bootstrap();
