//! The predefined operations, and the predefined datatypes whose elements have no gaps.

/// The standard's groups of datatypes, which say what operations apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeGroup {
    CInteger,
    FortranInteger,
    Float,
    /// Its arithmetic is left to the library.
    LongFloat,
    Complex,
    Logical,
    Byte,
    Pair,
    Text,
}

/// The standard's groups of operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpGroup {
    Sum,
    Product,
    Extreme,
    Logical,
    Bitwise,
    Location,
    /// No reduction takes it.
    Invalid,
}

impl OpGroup {
    pub fn applies_to(self, group: TypeGroup) -> bool {
        use TypeGroup::*;
        match self {
            Self::Sum | Self::Product => matches!(
                group,
                CInteger | FortranInteger | Float | LongFloat | Complex
            ),
            Self::Extreme => matches!(group, CInteger | FortranInteger | Float | LongFloat),
            Self::Logical => matches!(group, CInteger | Logical),
            Self::Bitwise => matches!(group, CInteger | FortranInteger | Byte),
            Self::Location => group == Pair,
            Self::Invalid => false,
        }
    }
}

/// Lists each object by its group, its symbol in the one ABI and its value in the other.
macro_rules! predefined {
    ($kind:ident: $($group:ident { $($name:ident $value:literal)* })*) => {
        [$($(($kind::$group, concat!("ompi_mpi_", stringify!($name)), $value)),*),*]
    };
}

/// The most common come first.
pub(super) const TYPES: [(TypeGroup, &str, u32); 50] = predefined!(TypeGroup:
    Float { double 0x4c00080b float 0x4c00040a dblprec 0x4c00081f }
    CInteger { int 0x4c000405 }
    Byte { byte 0x4c00010d }
    FortranInteger { integer 0x4c00041b }
    Text { char 0x4c000101 packed 0x4c00010f character 0x4c00011a }
    CInteger {
        long 0x4c000807 unsigned 0x4c000406 unsigned_long 0x4c000808 unsigned_char 0x4c000102
        long_long_int 0x4c000809 unsigned_long_long 0x4c000819 signed_char 0x4c000118
        short 0x4c000203 unsigned_short 0x4c000204
        int8_t 0x4c000137 int16_t 0x4c000238 int32_t 0x4c000439 int64_t 0x4c00083a
        uint8_t 0x4c00013b uint16_t 0x4c00023c uint32_t 0x4c00043d uint64_t 0x4c00083e
    }
    Float { real 0x4c00041c real4 0x4c000427 real8 0x4c000829 }
    LongFloat { long_double 0x4c00100c }
    FortranInteger {
        integer1 0x4c00012d integer2 0x4c00022f integer4 0x4c000430 integer8 0x4c000831
        aint 0x4c000843 offset 0x4c000844 count 0x4c000845
    }
    Complex {
        dblcplex 0x4c001022 cplex 0x4c00081e complex8 0x4c000828 complex16 0x4c00102a
        c_float_complex 0x4c000840 c_double_complex 0x4c001041 cxx_cplex 0x4c000834 cxx_dblcplex 0x4c001035
    }
    Logical { logical 0x4c00041d c_bool 0x4c00013f cxx_bool 0x4c000133 }
    Pair { float_int 0x8c000000 }
    Text { wchar 0x4c00040e }
);

/// Their symbols are no identifiers.
pub(super) const PAIRS: [(TypeGroup, &str, u32); 4] = [
    (TypeGroup::Pair, "ompi_mpi_2int", 0x4c00_0816),
    (TypeGroup::Pair, "ompi_mpi_2integer", 0x4c00_0820),
    (TypeGroup::Pair, "ompi_mpi_2real", 0x4c00_0821),
    (TypeGroup::Pair, "ompi_mpi_2dblprec", 0x4c00_1023),
];

pub(super) const OPS: [(OpGroup, &str, u32); 15] = predefined!(OpGroup:
    Sum { op_sum 0x58000003 }
    Extreme { op_max 0x58000001 op_min 0x58000002 }
    Product { op_prod 0x58000004 }
    Logical { op_land 0x58000005 op_lor 0x58000007 op_lxor 0x58000009 }
    Bitwise { op_band 0x58000006 op_bor 0x58000008 op_bxor 0x5800000a }
    Location { op_minloc 0x5800000b op_maxloc 0x5800000c }
    Invalid { op_replace 0x5800000d op_no_op 0x5800000e op_null 0x18000000 }
);
