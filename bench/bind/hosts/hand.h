struct record {
    long n[10];
    double f[5];
    char *s[5];
};
