# The stand-in solver of quench.inv. Its variables are h, q and t_min, and it prints a listing.
BEGIN {
    steady = 400 + 60 * q / h
    quench_time = log((1000 - steady) / (t_min - steady)) / (0.03 * h)
    print "REWET 2.1, one node"
    print "time T"
    for (t = 1.5; t <= 90; t += 1.5)
        printf "%.1f %.4f\n", t, 400 + (steady - 400 + (1000 - steady) * exp(-0.03 * h * t)) / (1 + exp(t - quench_time))
    print "NORMAL END"
}
