# Each line: account,kind,quantity[,off-peak]
BEGIN {
    FS = ","
    rate["call"] = 7; rate["text"] = 3; rate["data"] = 0.35
}
{ sub(/\r$/, "") }
/^#/ || NF == 0 { next }
NF < 3 { rejected = rejected " " NR; next }
{
    name = toupper($1)
    gsub(/[ .]/, "", name)
    if (name == "") name = previous
    previous = name
    kind = tolower(substr($2, 1, 4))
    if (name == "" || !(kind in rate)) { rejected = rejected " " NR; next }

    quantity = $3 + 0
    if (kind == "call") quantity = int((quantity + 59) / 60)
    cost = quantity * rate[kind]
    if ($4 == 1) cost /= 2
    else if ($4) cost += 1

    name = substr(name, 1, 8)
    if (!(name in cents)) names[++count] = name
    cents[name] += cost
    used[name, kind] += quantity
}
END {
    for (i = 2; i <= count; i++)
        for (j = i; j > 1 && int(cents[names[j]]) >= int(cents[names[j - 1]]); j--) {
            name = names[j]; names[j] = names[j - 1]; names[j - 1] = name
        }
    for (i = 1; i <= count; i++) {
        name = names[i]
        due = int(cents[name] + 0.5)
        printf "%-8s %5d.%02d ", name, due / 100, due % 100
        print used[name, "call"] + 0, used[name, "text"], used[name, "data"] / 1024
        total += due
    }
    print "total", total, "from", count + 0
    if (rejected) { print "rejected:" rejected; exit 3 }
}
