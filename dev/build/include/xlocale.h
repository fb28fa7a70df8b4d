/* A server built against an older glibc, as conda-forge's is, includes this header, which glibc has since dropped. */
#include <locale.h>
