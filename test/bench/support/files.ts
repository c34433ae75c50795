/** Half in one file, and half in 5,000, which are in 50 folders. */
export const FILL_ONE_GIGABYTE = `head -c 500000000 /dev/urandom >large
for folder in $(seq 50); do mkdir $folder; head -c 10000000 /dev/urandom >/tmp/piece
  for n in $(seq 0 99); do dd if=/tmp/piece of=$folder/$n bs=100000 skip=$n count=1 2>/dev/null; done
done; chown -R 1000:1000 .`;
